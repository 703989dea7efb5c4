// Records of named values: copying them, choosing among them, and finding their memory.
import { classOf, WeftError } from './error.js';
import { checkRecord } from './options.js';
import { checkTensor, type Feed, type TensorLike } from './tensor.js';
import type { Feeds } from './types.js';

export function allocate(bytes: number, what: string): Uint8Array<ArrayBuffer> {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    throw new WeftError('out-of-memory', `cannot allocate ${bytes} bytes for a copy of ${what}`, { cause });
  }
}

function copyItem(value: Feed, what: string): Feed {
  if (classOf(value) === 'Map') return new Map(value as Map<string, number>);
  const { array } = checkTensor(value as TensorLike, what);
  const { dtype, shape, data } = value as TensorLike;
  if (!ArrayBuffer.isView(data)) return { dtype, shape: [...shape], data: [...data] };
  // Only the view's own bytes: cloning it would take all of its buffer, or share it.
  const bytes = allocate(data.byteLength, what);
  if (bytes.length > 0) bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return { dtype, shape: [...shape], data: new (array as unknown as typeof Uint8Array)(bytes.buffer) };
}

/** `name` is what errors call the record, and `role` each of its values. */
export function copyFeeds(feeds: Feeds, name: string, role: string): Feeds {
  const copy = (value: Feed, what: string): Feed => {
    if (Array.isArray(value)) return value.map((item) => copyItem(item, `an item of ${what}`));
    return value === null ? null : copyItem(value, what);
  };
  const entries = Object.entries(checkRecord(feeds, name));
  return Object.fromEntries(entries.map(([key, value]) => [key, copy(value, `${role} "${key}"`)]));
}

export function pick<T>(values: Readonly<Record<string, T>>, names: readonly string[]): Record<string, T> {
  return Object.fromEntries(names.filter((name) => Object.hasOwn(values, name)).map((name) => [name, values[name]]));
}

/** The buffers in a message, to transfer. The sender must own them all. */
export function buffersOf(message: unknown): ArrayBuffer[] {
  const buffers = new Set<ArrayBuffer>();
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null) return;
    if (!ArrayBuffer.isView(value)) {
      for (const item of value instanceof Map ? value.values() : Object.values(value)) visit(item);
    } else if (value.byteLength > 0 && classOf(value.buffer) === 'ArrayBuffer') {
      buffers.add(value.buffer as ArrayBuffer);
    }
  };
  visit(message);
  return [...buffers];
}
