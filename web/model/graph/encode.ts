// References and attributes as bindings/graphs.cpp takes and gives them.
import { describe, invalid, WeftError } from '../../base/error.js';
import { checkList } from '../../base/options.js';
import type { GraphNode, Ref } from './types.js';

/** The caller never saw the JSON whose line the engine names. */
export function encodingError(error: unknown): unknown {
  return error instanceof WeftError && error.message.startsWith('line 1: ') ? invalid(error.message.slice(8)) : error;
}

export function checkRef(ref: unknown, what: string): Ref {
  if (typeof ref === 'string' || Number.isSafeInteger(ref)) return ref as Ref;
  throw invalid(`${what} is ${describe(ref)}: expected a name or an id`);
}

/** With `optional`, null stands for an omitted one. */
export function checkRefs(refs: readonly (Ref | null)[], what: string, optional: boolean): (Ref | null)[] {
  return checkList(refs, what).map((ref, i) => (optional && ref === null ? null : checkRef(ref, `${what}[${i}]`)));
}

/** Numbers, strings and lists of them, in the JSON format's spelling. */
export function encodePlain(name: string, value: unknown): unknown {
  const isList = Array.isArray(value);
  const items: unknown[] = isList ? [...value] : [value];
  if (items.length > 0 && items.every((item) => typeof item === 'string')) return value;
  if (!items.every((item) => ['number', 'bigint', 'boolean'].includes(typeof item))) {
    const expected = 'a number, a string, a list of either, a tensor, a Graph or { type }';
    throw invalid(`the attribute "${name}" is ${describe(value)}: expected ${expected}`);
  }
  const isFloat = items.some((item) => typeof item === 'number' && !Number.isSafeInteger(item));
  // JSON has no bigints and no infinities, so those go as strings.
  const encoded = items.map((item) =>
    typeof item === 'boolean' || Number.isFinite(item) ? Number(item) : String(item),
  );
  return { [`${isFloat ? 'float' : 'int'}${isList ? 's' : ''}`]: isList ? encoded : encoded[0] };
}

export function decodePlain(json: unknown): GraphNode['attributes'][string] {
  if (typeof json !== 'object' || Array.isArray(json)) return json as number;
  const [[tag, value]] = Object.entries(json as object);
  const decode = (item: number | string): number | bigint =>
    typeof item === 'string' && tag.startsWith('int') ? BigInt(item) : Number(item);
  return Array.isArray(value) ? value.map(decode) : decode(value);
}
