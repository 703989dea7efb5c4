// The elements of tensors of any type. The engine does the converting.
import { DTYPES, type DType, type DTypeInfo } from '../base/dtypes.js';
import { invalid } from '../base/error.js';
import type { Tensor, Value } from '../base/tensor.js';
import type { Engine } from '../engine/engine.js';
import { popValue, pushValue } from '../engine/values.js';

export type Element = number | bigint | string;

export const isFloat = (dtype: DType): boolean => dtype.includes('float');

export function cast(engine: Engine, tensor: Tensor, dtype: DType): Tensor {
  if (tensor.dtype === dtype) return tensor;
  return engine.enter((native) => {
    pushValue(engine, tensor, 'the tensor');
    engine.check(native.castTop((DTYPES.get(dtype) as DTypeInfo).code));
    return popValue(engine) as Tensor;
  });
}

/** In a type whose array holds values, and not bits. */
export function widen(engine: Engine, tensor: Tensor): Tensor {
  const { bits, array } = DTYPES.get(tensor.dtype) as DTypeInfo;
  if (isFloat(tensor.dtype) && bits < 32) return cast(engine, tensor, 'float32');
  return array && bits < 8 ? cast(engine, tensor, 'int8') : tensor;
}

export const elementsOf = (engine: Engine, tensor: Tensor): ArrayLike<Element> => widen(engine, tensor).data;

/** NumPy saves float64 and int64 unless told otherwise, so a float may be rounded; any other change is refused. */
export function castToFit(engine: Engine, tensor: Tensor, dtype: DType): Tensor {
  if (tensor.dtype === dtype) return tensor;
  if (tensor.dtype === 'string' || dtype === 'string') throw invalid(`it holds ${tensor.dtype}: expected ${dtype}`);
  const result = cast(engine, tensor, dtype);
  const [before, after] = [elementsOf(engine, tensor), elementsOf(engine, result)];
  const exact = (value: Element): Element => (Number.isInteger(value) ? BigInt(value) : value);
  for (let i = 0; i < before.length; i++) {
    const fits = isFloat(dtype)
      ? Number.isFinite(Number(before[i])) === Number.isFinite(after[i])
      : before[i] === after[i] || exact(before[i]) === exact(after[i]);
    if (!fits) throw invalid(`element ${i} is ${before[i]}, which is not a value of ${dtype}`);
  }
  return result;
}

/** The fewest digits that read back as the same float32. */
function shortest(value: number): number {
  for (let digits = 6; digits < 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return Number(value.toPrecision(9));
}

/** A tensor as `{ dtype, shape, data }` with a flat list, a sequence as a list, and a map as an object. */
export function plainValue(engine: Engine, value: Value): unknown {
  if (value === null) return null;
  if (Array.isArray(value)) return value.map((item) => plainValue(engine, item));
  if (value instanceof Map) return Object.fromEntries(value);
  const { dtype, shape } = value;
  const spell = (element: Element): Element | boolean => {
    if (dtype === 'bool') return element !== 0;
    return isFloat(dtype) && dtype !== 'float64' ? shortest(element as number) : element;
  };
  return { dtype, shape, data: Array.from(elementsOf(engine, value), spell) };
}

export const isTensor = (value: Value): value is Tensor => value !== null && 'dtype' in value;
