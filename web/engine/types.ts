// Types as the engine's JSON spells them, which differs in one key.
import { invalid } from '../base/error.js';
import { checkRecord } from '../base/options.js';
import type { ValueType } from '../base/types.js';

export type TypeJson = Omit<ValueType, 'keyDtype'> & { key?: ValueType['keyDtype'] };

export function decodeType({ key, ...type }: TypeJson): ValueType {
  return key ? { ...type, keyDtype: key } : type;
}

export function encodeType(type: ValueType): TypeJson {
  const { dtype, shape, kind, keyDtype, optional } = checkRecord(type, 'the type');
  const isDim = (dim: unknown): boolean =>
    dim === null || typeof dim === 'string' || (Number.isSafeInteger(dim) && (dim as number) >= 0);
  if (shape && !(Array.isArray(shape) && [...shape].every(isDim))) {
    throw invalid(`the shape is [${String(shape)}]: expected an array of sizes, symbols and nulls`);
  }
  return { dtype, shape: shape?.map((dim) => (dim === '?' ? null : dim)), kind, key: keyDtype, optional };
}
