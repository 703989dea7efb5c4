import { WeftError } from 'weftnn';
import { init, ops, scope } from 'weftnn/ops';

export { liveBytes } from '../api/support.js';

export const start = (options) => init({ binary: process.env.WEFTNN_BINARY, ...options });
export const list = (handle) => Array.from(handle.read().data, Number);
export const f32 = (...shape) => ({ dtype: 'float32', shape });
export const sum = (x) => ops.reduceSum(x, { keepdims: 0 });

/** The handles in the nested lists that `compute` returns, as one list of plain values. All that it made is freed. */
export const read = (compute) =>
  scope(() =>
    compute()
      .flat(2)
      .map((handle) => handle.read()),
  );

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
