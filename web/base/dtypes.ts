/** The array that holds each type's elements. Floats narrower than float32 are bits; 4- and 2-bit types are packed. */
export interface TensorDataTypes {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  float8e8m0: Uint8Array;
  float4e2m1: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  int2: Uint8Array;
  uint2: Uint8Array;
}

export type DType = keyof TensorDataTypes;

/** The dtype that each class of typed array has when none is given. */
export interface ArrayDTypes {
  Float16Array: 'float16';
  Float32Array: 'float32';
  Float64Array: 'float64';
  Int8Array: 'int8';
  Int16Array: 'int16';
  Int32Array: 'int32';
  BigInt64Array: 'int64';
  Uint8Array: 'uint8';
  Uint8ClampedArray: 'uint8';
  Uint16Array: 'uint16';
  Uint32Array: 'uint32';
  BigUint64Array: 'uint64';
}

export type NumericArray = Exclude<TensorDataTypes[DType], string[]>;

export interface ArrayClass {
  new (length: number): NumericArray;
  new (elements: never): NumericArray;
  new (buffer: ArrayBuffer, byteOffset: number, length: number): NumericArray;
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
}

/** @internal */
export interface DTypeInfo {
  name: DType;
  /** ONNX's number, which is also the engine's. */
  code: number;
  bits: number;
  /** Absent for strings. */
  array?: ArrayClass;
  /** The classes of array that may hold its elements. */
  accepts: string[];
}

const BYTES = ['Uint8Array', 'Uint8ClampedArray'];

function info(name: DType, code: number, bits: number, array?: DTypeInfo['array'], ...others: string[]): DTypeInfo {
  return {
    name,
    code,
    bits,
    array,
    accepts: array === Uint8Array ? [...BYTES, ...others] : [array?.name ?? 'Array', ...others],
  };
}

// A typed array with no dtype given means the first type here that accepts it.
const ALL = [
  info('float32', 1, 32, Float32Array),
  info('uint8', 2, 8, Uint8Array),
  info('int8', 3, 8, Int8Array),
  info('uint16', 4, 16, Uint16Array),
  info('int16', 5, 16, Int16Array),
  info('int32', 6, 32, Int32Array),
  info('int64', 7, 64, BigInt64Array),
  info('string', 8, 0),
  info('bool', 9, 8, Uint8Array),
  info('float16', 10, 16, Uint16Array, 'Float16Array'),
  info('float64', 11, 64, Float64Array),
  info('uint32', 12, 32, Uint32Array),
  info('uint64', 13, 64, BigUint64Array),
  info('bfloat16', 16, 16, Uint16Array),
  info('float8e4m3fn', 17, 8, Uint8Array),
  info('float8e4m3fnuz', 18, 8, Uint8Array),
  info('float8e5m2', 19, 8, Uint8Array),
  info('float8e5m2fnuz', 20, 8, Uint8Array),
  info('uint4', 21, 4, Uint8Array),
  info('int4', 22, 4, Uint8Array, 'Int8Array'),
  info('float4e2m1', 23, 4, Uint8Array),
  info('float8e8m0', 24, 8, Uint8Array),
  info('uint2', 25, 2, Uint8Array),
  info('int2', 26, 2, Uint8Array, 'Int8Array'),
];

/** @internal */
export const DTYPES: ReadonlyMap<unknown, DTypeInfo> = new Map(ALL.map((type) => [type.name, type]));
/** @internal */
export const DTYPES_BY_CODE: ReadonlyMap<number, DTypeInfo> = new Map(ALL.map((type) => [type.code, type]));

/** @internal */
export function dtypeOfArray(arrayClass: string): DTypeInfo | undefined {
  return ALL.find((type) => type.accepts.includes(arrayClass));
}
