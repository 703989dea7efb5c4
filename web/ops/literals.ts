// Gives types to the bare numbers and lists that operators are called with.
import { DTYPES, type DType } from '../base/dtypes.js';
import { classOf, describe, invalid, WeftError } from '../base/error.js';
import { checkRecord } from '../base/options.js';
import { type NestedArray, type TensorLike, tensor } from '../base/tensor.js';
import type { Attribute } from '../model/graph/graph.js';
import { INPUT_TYPES, type InputType } from './input-types.js';
import { isTensorLike } from './structure.js';
import { literal } from './tracing.js';
import type { Attributes } from './types.js';

const DTYPE_ATTRIBUTES = new Set([
  'to',
  'dtype',
  'output_dtype',
  'output_datatype',
  'precision',
  'stash_type',
  'softmax_precision',
]);

function inputType(op: string, index: number): InputType {
  return INPUT_TYPES.get(op)?.[index] ?? 'data';
}

/** @internal */
export function takesSizes(op: string, index: number): boolean {
  return inputType(op, index) === 'sizes';
}

function firstElement(value: unknown): unknown {
  let first = value;
  for (let depth = 0; Array.isArray(first) && depth < 64; depth++) first = first[0];
  return first;
}

function isValue(item: unknown): boolean {
  return typeof item === 'object' && !Array.isArray(item) && !ArrayBuffer.isView(item);
}

/** @internal A number, a bigint, a boolean or a string, or an array of them. */
export function isLiteral(value: unknown): value is NestedArray {
  // tensor() checks what lies deeper.
  if (Array.isArray(value)) return !value.some(isValue);
  return typeof value === 'object' ? ArrayBuffer.isView(value) : value !== undefined && typeof value !== 'function';
}

/** @internal Input `index`, which is a literal, as a tensor. The inputs that are not literals have a `dtype`. */
export function typeLiteral(op: string, inputs: readonly unknown[], index: number): TensorLike {
  const value = inputs[index] as NestedArray;
  const type = inputType(op, index);
  let dtype: DType | undefined;
  if (type !== 'data') {
    dtype = type === 'sizes' ? 'int64' : type;
  } else if (['number', 'bigint', 'undefined'].includes(typeof firstElement(value)) && !ArrayBuffer.isView(value)) {
    const peer = inputs.find((input, i) => inputType(op, i) === 'data' && (input as TensorLike | null)?.dtype);
    dtype = (peer as TensorLike | undefined)?.dtype;
  }
  try {
    return literal(tensor(type === 'sizes' && typeof value !== 'object' ? [value] : value, undefined, dtype));
  } catch (error) {
    if (!(error instanceof WeftError)) throw error;
    throw invalid(`${op}: input ${index}: ${error.message.replace('tensor(): ', '')}`);
  }
}

/** @internal Whether an operator's last argument is its attributes. */
export function isAttributes(value: unknown): value is Attributes {
  return classOf(value) === 'Object' && !('data' in (value as object)) && !('read' in (value as object));
}

function readAttribute(op: string, name: string, value: Attribute | undefined): Attribute | undefined {
  if (typeof value === 'string' && DTYPE_ATTRIBUTES.has(name)) {
    const type = DTYPES.get(value);
    if (!type) throw invalid(`${op}: ${name} is ${describe(value)}: expected one of ${[...DTYPES.keys()].join(', ')}`);
    return type.code;
  }
  if (name !== 'value' || isTensorLike(value) || !isLiteral(value)) return value;
  return tensor(op === 'ConstantOfShape' && typeof value !== 'object' ? [value] : value);
}

/** @internal Separates `outputs`, and turns the names of types into ONNX's numbers. */
export function readAttributes(
  op: string,
  given: Attributes = {},
): { attributes: Record<string, Attribute | undefined>; outputs: number } {
  const { outputs, ...rest } = checkRecord(given, 'attributes');
  if (outputs !== undefined && !(Number.isInteger(outputs) && outputs >= 1 && outputs < 0xffff)) {
    throw invalid(`${op}: outputs is ${describe(outputs)}: expected a whole number from 1 to 65534`);
  }
  const entries = Object.entries(rest).map(([name, value]) => [name, readAttribute(op, name, value)]);
  return { attributes: Object.fromEntries(entries), outputs: outputs ?? 0 };
}
