/// <reference lib="esnext.disposable" preserve="true" />
import {
  type ArrayDTypes,
  DTYPES,
  type DType,
  type DTypeInfo,
  dtypeOfArray,
  type NumericArray,
  type TensorDataTypes,
} from './dtypes.js';
import { classOf, describe, invalid } from './error.js';

interface TensorOf<T extends DType> {
  dtype: T;
  shape: number[];
  data: TensorDataTypes[T];
}

/**
 * A plain, garbage-collected array in row-major order. Any object of this form is a valid feed. It is a union with a
 * member for each dtype, so a test of `dtype` narrows `data`.
 */
export type Tensor<T extends DType = DType> = { [Name in T]: TensorOf<Name> }[T];

/** A tensor as it may be fed: also with a Float16Array, a Uint8ClampedArray or a frozen shape. */
export interface TensorLike {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly data: ArrayBufferView | readonly string[];
}

// WebGPU's own types where the program has them, so that these declarations compile without.
type Global<Name extends string> = typeof globalThis extends Record<Name, { prototype: infer T }> ? T : object;
export type GpuDevice = Global<'GPUDevice'>;
export type GpuBuffer = Global<'GPUBuffer'>;

/** A tensor in a buffer of the model's GPUDevice, laid out as its `data` would be. The buffer must allow COPY_SRC. */
export interface GpuTensorLike {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly buffer: GpuBuffer;
}

/** An output that stayed on the GPU. It is the caller's to dispose of. */
export interface GpuTensor extends GpuTensorLike, Disposable {
  read(): Promise<Tensor>;
  dispose(): void;
}

/** A sequence is an array, a map is a Map, and an empty optional is null. */
export type Value = Tensor | Value[] | Map<string | bigint, number | bigint | string> | null;
export type Feed =
  TensorLike | GpuTensorLike | readonly Feed[] | ReadonlyMap<string | number | bigint, number | bigint | string> | null;

export type Scalar = number | bigint | boolean | string;
export type NestedArray = Scalar | ArrayBufferView | readonly NestedArray[];
type NestedNumbers = number | readonly NestedNumbers[];

function typeNamed(dtype: unknown, what: string): DTypeInfo {
  const type = DTYPES.get(dtype);
  if (!type)
    throw invalid(`${what} has the dtype ${describe(dtype)}: expected one of ${[...DTYPES.keys()].join(', ')}`);
  return type;
}

/** @internal */
export function isOnGpu(value: unknown): value is GpuTensorLike {
  return classOf((value as GpuTensorLike | null | undefined)?.buffer) === 'GPUBuffer';
}

function countOf(shape: readonly number[], what: string): number {
  if (!Array.isArray(shape)) throw invalid(`${what} has ${describe(shape)} as its shape: expected an array of sizes`);
  let count = 1;
  for (const size of shape) {
    if (!Number.isSafeInteger(size) || size < 0) {
      throw invalid(`${what} has the shape [${shape.join(', ')}]: expected whole numbers of 0 or more`);
    }
    count = size === 0 ? 0 : count * size;
  }
  return count;
}

/** @internal Checks a tensor's dtype and shape. */
export function checkLayout({ dtype, shape }: GpuTensorLike, what: string): { type: DTypeInfo; bytes: number } {
  const type = typeNamed(dtype, what);
  if (!type.array) throw invalid(`${what} is ${type.name}, which cannot be on the GPU`);
  return { type, bytes: Math.ceil((countOf(shape, what) * type.bits) / 8) };
}

/** @internal Checks that an object is a well-formed tensor. `what` names it in the error. */
export function checkTensor(value: TensorLike, what: string): DTypeInfo {
  if (typeof value !== 'object' || value === null || value.dtype === undefined || value.data === undefined) {
    if (isOnGpu(value)) throw invalid(`${what} is on the GPU, but the model is not on the GPU and on this thread`);
    throw invalid(`${what} is ${describe(value)}: expected a tensor, { dtype, shape, data }, as tensor() makes`);
  }
  const { shape, data } = value;
  const type = typeNamed(value.dtype, what);
  const count = countOf(shape, what);
  const arrayClass = Array.isArray(data) ? 'Array' : (data as Uint8Array | null)?.[Symbol.toStringTag];
  if (!type.accepts.includes(arrayClass as string)) {
    throw invalid(`${what} is ${type.name}, but its data is ${describe(data)}: expected ${type.accepts.join(' or ')}`);
  }
  const expected = type.array && type.bits < 8 ? Math.ceil((count * type.bits) / 8) : count;
  const { length } = data as ArrayLike<unknown>;
  if (length !== expected) {
    throw invalid(`${what} has the shape [${shape.join(', ')}], but data of length ${length}: expected ${expected}`);
  }
  return type;
}

function isList(value: unknown): value is ArrayLike<NestedArray> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value);
}

function flatten(data: NestedArray): { values: Scalar[]; shape: number[] } {
  const shape: number[] = [];
  for (let first: unknown = data; isList(first); first = first[0]) {
    if (shape.push(first.length) > 64) throw invalid('tensor(): the data is nested too deeply');
  }
  const values: Scalar[] = [];
  const visit = (item: NestedArray, depth: number): void => {
    if (isList(item) ? item.length !== shape[depth] : depth < shape.length) {
      throw invalid(
        `tensor(): the nested arrays differ in length: expected the shape [${shape.join(', ')}] throughout`,
      );
    }
    if (!isList(item)) values.push(item as Scalar);
    else for (let i = 0; i < item.length; i++) visit(item[i], depth + 1);
  };
  visit(data, 0);
  return { values, shape };
}

/** The bits of the nearest float with this many exponent and mantissa bits, ties to even. */
function floatBits(value: number, exponentBits: number, mantissaBits: number): number {
  const infinity = (2 ** exponentBits - 1) << mantissaBits;
  if (Number.isNaN(value)) return infinity | (1 << (mantissaBits - 1));
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const lowest = 2 - 2 ** (exponentBits - 1);
  const exponent = Math.min(Math.max(Math.floor(Math.log2(Math.abs(value))), lowest), 128);
  const units = Math.abs(value) / 2 ** (exponent - mantissaBits);
  const rounded = units % 1 === 0.5 ? 2 * Math.round(units / 2) : Math.round(units);
  return sign | Math.min((exponent - lowest) * 2 ** mantissaBits + rounded, infinity);
}

function integerOf(value: Scalar, { name, bits }: DTypeInfo): bigint {
  if (typeof value !== 'number' || Number.isSafeInteger(value)) {
    const integer = BigInt(value);
    if (integer === (name.startsWith('int') ? BigInt.asIntN(bits, integer) : BigInt.asUintN(bits, integer)))
      return integer;
  }
  throw invalid(`tensor(): ${value} is not a value of ${name}`);
}

function encode(values: Scalar[], type: DTypeInfo): NumericArray | string[] {
  const { name, bits, array } = type;
  const allowed = array ? ['number', 'bigint', 'boolean'] : ['string'];
  const stray = values.findIndex((value) => !allowed.includes(typeof value));
  if (stray >= 0) throw invalid(`tensor(): element ${stray} is ${describe(values[stray])}, which is not ${name}`);
  if (!array) return values as string[];
  if (/^float[48]/.test(name)) throw invalid(`tensor(): give ${name} as a Uint8Array of its bits`);
  const data = new array(bits < 8 ? Math.ceil((values.length * bits) / 8) : values.length);
  values.forEach((value, i) => {
    if (name === 'bool') data[i] = value ? 1 : 0;
    else if (name === 'float16') data[i] = floatBits(Number(value), 5, 10);
    else if (name === 'bfloat16') data[i] = floatBits(Number(value), 8, 7);
    else if (name.startsWith('float')) data[i] = Number(value);
    else if (bits === 64) data[i] = integerOf(value, type);
    else if (bits >= 8) data[i] = Number(integerOf(value, type));
    else
      (data as Uint8Array)[(i * bits) >> 3] |= (Number(integerOf(value, type)) & (2 ** bits - 1)) << ((i * bits) & 7);
  });
  return data;
}

const DEFAULT_TYPES: Record<string, DType> = { bigint: 'int64', boolean: 'bool', string: 'string' };

/**
 * Makes a tensor from a typed array, nested arrays or a scalar. A typed array of the dtype's own class is used as it
 * is, without a copy; anything else is converted, and a value that the dtype cannot hold is an error. Without a dtype,
 * numbers are float32, bigints int64 and booleans bool.
 */
export function tensor<Class extends keyof ArrayDTypes>(
  data: ArrayBufferView & { readonly [Symbol.toStringTag]: Class },
  shape?: readonly number[],
): Tensor<ArrayDTypes[Class]>;
/** Makes a float32 tensor from a number, or from nested arrays of numbers. */
export function tensor(data: NestedNumbers, shape?: readonly number[]): Tensor<'float32'>;
/** Makes a tensor of this dtype. Without one, bigints are int64, booleans bool, and an empty array is float32. */
export function tensor<T extends DType = DType>(data: NestedArray, shape?: readonly number[], dtype?: T): Tensor<T>;
export function tensor(data: NestedArray, shape?: readonly number[], dtype?: DType): Tensor {
  let type = dtype === undefined ? undefined : typeNamed(dtype, 'tensor()');
  if (ArrayBuffer.isView(data)) type ??= dtypeOfArray(classOf(data));
  let result: TensorLike;
  if (type && ArrayBuffer.isView(data) && type.accepts.includes(classOf(data))) {
    const bits = classOf(data) === 'Float16Array' && new Uint16Array(data.buffer, data.byteOffset, data.byteLength / 2);
    result = { dtype: type.name, shape: shape ?? [(data.byteLength * 8) / type.bits], data: bits || data };
  } else {
    const flat = flatten(data);
    type ??= typeNamed(DEFAULT_TYPES[typeof flat.values[0]] ?? 'float32', 'tensor()');
    result = { dtype: type.name, shape: shape ?? flat.shape, data: encode(flat.values, type) };
  }
  checkTensor(result, 'the tensor');
  return { ...result, shape: [...result.shape] } as Tensor;
}
