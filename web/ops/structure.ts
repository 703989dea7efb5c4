// Nested arrays and plain objects, as a flat list of leaves and the structure around them.
import { classOf, describe, invalid } from '../base/error.js';
import type { TensorLike } from '../base/tensor.js';
import { Handle } from './handle.js';

/** What stands for a tensor in arguments and results. A number is a float32 scalar, and a bigint an int64 one. */
export type Leaf = Handle | TensorLike | number | bigint;

/** `T` with a handle for each leaf. */
export type Handles<T> = T extends Leaf ? Handle : T extends object ? { -readonly [K in keyof T]: Handles<T[K]> } : T;

/** `T` with any leaf for each handle. */
export type Leaves<T> = T extends Handle ? Leaf : T extends object ? { readonly [K in keyof T]: Leaves<T[K]> } : T;

/** @internal A number is the index of a leaf. Booleans, strings, null and undefined are part of the structure. */
export type Structure = number | boolean | string | null | undefined | Structure[] | { [key: string]: Structure };

/** @internal */
export type Path = (string | number)[];

const DEEPEST = 64;

/** @internal */
export function isTensorLike(value: unknown): value is TensorLike {
  return typeof (value as TensorLike | null)?.dtype === 'string' && 'data' in (value as object);
}

function isLeaf(value: unknown): value is Leaf {
  return value instanceof Handle || typeof value === 'number' || typeof value === 'bigint' || isTensorLike(value);
}

/** @internal An array or a plain object, of any realm. A copy of a class's instance would lose its getters and methods. */
export function isBranch(value: unknown): value is Record<string, unknown> {
  if (Array.isArray(value)) return true;
  if (classOf(value) !== 'Object') return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** @internal `what[0].weights`, for messages. */
export function describePath(what: string, path: Path): string {
  return what + path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`)).join('');
}

/** @internal Leaves are ordered by their keys, so that the order in which an object was written plays no part. */
export function flatten<L = Leaf>(
  value: unknown,
  what: string,
  accepts: (value: unknown) => boolean = isLeaf,
): { leaves: L[]; structure: Structure } {
  const leaves: L[] = [];
  const path: Path = [];
  const child = (item: unknown, key: string | number): Structure => {
    if (path.push(key) > DEEPEST) throw invalid(`${what} is nested more than ${DEEPEST} levels deep, or holds itself`);
    const structure = visit(item);
    path.pop();
    return structure;
  };
  const visit = (item: unknown): Structure => {
    if (accepts(item)) return leaves.push(item as L) - 1;
    if (item === null || item === undefined || typeof item === 'boolean' || typeof item === 'string') return item;
    // Spreading fills an array's holes, and is much faster than Array.from.
    if (Array.isArray(item)) return [...item].map(child);
    if (!isBranch(item)) {
      const given = classOf(item) === 'Object' ? 'an instance of a class' : describe(item);
      throw invalid(`${describePath(what, path)} is ${given}: expected a tensor, an array or a plain object`);
    }
    const copy = { ...item } as Record<string, Structure>;
    for (const key of Object.keys(item).sort()) copy[key] = child(item[key], key);
    return copy;
  };
  return { structure: visit(value), leaves };
}

/** @internal */
export function unflatten<T = unknown>(structure: Structure, leaves: readonly unknown[]): T {
  if (typeof structure === 'number') return leaves[structure] as T;
  if (typeof structure !== 'object' || structure === null) return structure as T;
  if (Array.isArray(structure)) return structure.map((item) => unflatten(item, leaves)) as T;
  return Object.fromEntries(Object.entries(structure).map(([key, item]) => [key, unflatten(item, leaves)])) as T;
}

/** @internal `[tensor, {"w": tensor}]`. Two structures are the same if their descriptions are. */
export function describeStructure(structure: Structure): string {
  if (typeof structure === 'number') return 'tensor';
  if (typeof structure !== 'object' || structure === null) return String(JSON.stringify(structure));
  if (Array.isArray(structure)) return `[${structure.map(describeStructure).join(', ')}]`;
  const keys = Object.keys(structure).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}: ${describeStructure(structure[key])}`).join(', ')}}`;
}

/** @internal The path of each leaf, in order. */
export function leafPaths(structure: Structure, path: Path = [], paths: Path[] = []): Path[] {
  if (typeof structure === 'number') paths[structure] = path;
  if (typeof structure !== 'object' || structure === null) return paths;
  for (const [key, item] of Object.entries(structure)) {
    leafPaths(item, [...path, Array.isArray(structure) ? Number(key) : key], paths);
  }
  return paths;
}

function describeLevel(value: unknown): string {
  if (value instanceof Handle || isTensorLike(value)) return 'a tensor';
  if (Array.isArray(value)) return `an array of ${value.length}`;
  return isBranch(value) ? `an object with the keys {${Object.keys(value).join(', ')}}` : describe(value);
}

/** @internal What `value` has in place of each leaf, unchecked. Throws, with the place, if its structure is another. */
export function flattenAs<L = Leaf>(structure: Structure, value: unknown, what: string): L[] {
  const leaves: L[] = [];
  const visit = (expected: Structure, item: unknown, path: Path): void => {
    if (typeof expected === 'number') {
      leaves[expected] = item as L;
      return;
    }
    if (expected === item) return;
    const keys = isBranch(expected) ? Object.keys(expected) : undefined;
    const isAlike =
      keys &&
      isBranch(item) &&
      Array.isArray(item) === Array.isArray(expected) &&
      Object.keys(item).length === keys.length &&
      keys.every((key) => Object.hasOwn(item, key));
    if (!isAlike) {
      throw invalid(`${describePath(what, path)} is ${describeLevel(item)}: expected ${describeStructure(expected)}`);
    }
    for (const key of keys) {
      const inner = (expected as Record<string, Structure>)[key];
      visit(inner, item[key], [...path, Array.isArray(item) ? Number(key) : key]);
    }
  };
  visit(structure, value, []);
  return leaves;
}
