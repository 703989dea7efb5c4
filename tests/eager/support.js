import { memory, WeftError } from 'weftnn';
import { init } from 'weftnn/ops';

export const start = (options) => init({ binary: process.env.WEFTNN_BINARY, ...options });
export const list = (handle) => Array.from(handle.read().data, Number);
export const liveBytes = async () => (await memory()).liveBytes;

/** Each handle of an object as a plain value. */
export const readAll = (handles) => Object.fromEntries(Object.entries(handles).map(([key, y]) => [key, y.read()]));

/** The WeftError that `body` throws. */
export function failure(body) {
  try {
    body();
  } catch (error) {
    if (error instanceof WeftError) return error;
    throw error;
  }
  throw new Error('expected a WeftError');
}
