// How each ONNX element type is stored in a plain tensor, and what number each element stands for.

// Globals are slow to look up inside Jest's sandbox, and these are used once per element.
const { abs, floor, log2, max } = Math;

/** Decodes a small float. `special` says which codes are not finite. */
function minifloat(exponentBits, mantissaBits, bias, special = () => undefined) {
  return (code) => {
    const mantissa = code & ((1 << mantissaBits) - 1);
    const exponent = (code >> mantissaBits) & ((1 << exponentBits) - 1);
    const sign = code >> (exponentBits + mantissaBits) ? -1 : 1;
    const significand = mantissa / (1 << mantissaBits) + (exponent ? 1 : 0);
    return sign * (special(code, exponent, mantissa) ?? significand * 2 ** (max(exponent, 1) - bias));
  };
}

const ieee = (top) => (_code, exponent, mantissa) => (exponent === top ? (mantissa ? NaN : Infinity) : undefined);
const nanAt = (mask, value) => (code) => ((code & mask) === value ? NaN : undefined);
const signed = (bits) => (code) => (code << (32 - bits)) >> (32 - bits);

/** Rounds to the nearest 16-bit float, ties to even. */
function toBits16(exponentBits, mantissaBits) {
  const bias = (1 << (exponentBits - 1)) - 1;
  const infinity = ((1 << exponentBits) - 1) << mantissaBits;
  return (value) => {
    if (Number.isNaN(value)) return 0x7fff;
    const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
    const exponent = max(floor(log2(abs(value))), 1 - bias);
    if (exponent > bias) return sign | infinity;
    const steps = abs(value) / 2 ** (exponent - mantissaBits);
    const rounded = steps % 1 === 0.5 ? 2 * floor(steps / 2 + 0.5) : floor(steps + 0.5);
    return sign | (((exponent + bias - 1) << mantissaBits) + rounded);
  };
}

/** `id` is TensorProto's. Types narrower than a byte have `bits`, and complex ones have two `parts`. */
export const DTYPES = {
  float32: { id: 1, array: Float32Array, float: true },
  uint8: { id: 2, array: Uint8Array },
  int8: { id: 3, array: Int8Array },
  uint16: { id: 4, array: Uint16Array },
  int16: { id: 5, array: Int16Array },
  int32: { id: 6, array: Int32Array },
  int64: { id: 7, array: BigInt64Array, encode: BigInt },
  string: { id: 8, array: Array },
  bool: { id: 9, array: Uint8Array },
  float16: { id: 10, array: Uint16Array, float: true, decode: minifloat(5, 10, 15, ieee(31)), encode: toBits16(5, 10) },
  float64: { id: 11, array: Float64Array, float: true },
  uint32: { id: 12, array: Uint32Array },
  uint64: { id: 13, array: BigUint64Array, encode: BigInt },
  complex64: { id: 14, array: Float32Array, float: true, parts: 2 },
  complex128: { id: 15, array: Float64Array, float: true, parts: 2 },
  bfloat16: {
    id: 16,
    array: Uint16Array,
    float: true,
    decode: minifloat(8, 7, 127, ieee(255)),
    encode: toBits16(8, 7),
  },
  float8e4m3fn: { id: 17, array: Uint8Array, float: true, decode: minifloat(4, 3, 7, nanAt(0x7f, 0x7f)) },
  float8e4m3fnuz: { id: 18, array: Uint8Array, float: true, decode: minifloat(4, 3, 8, nanAt(0xff, 0x80)) },
  float8e5m2: { id: 19, array: Uint8Array, float: true, decode: minifloat(5, 2, 15, ieee(31)) },
  float8e5m2fnuz: { id: 20, array: Uint8Array, float: true, decode: minifloat(5, 2, 16, nanAt(0xff, 0x80)) },
  uint4: { id: 21, array: Uint8Array, bits: 4 },
  int4: { id: 22, array: Uint8Array, bits: 4, decode: signed(4) },
  float4e2m1: { id: 23, array: Uint8Array, bits: 4, float: true, decode: minifloat(2, 1, 1) },
  float8e8m0: { id: 24, array: Uint8Array, float: true, decode: (code) => (code === 255 ? NaN : 2 ** (code - 127)) },
  uint2: { id: 25, array: Uint8Array, bits: 2 },
  int2: { id: 26, array: Uint8Array, bits: 2, decode: signed(2) },
};

export function dtypeInfo(dtype) {
  if (!Object.hasOwn(DTYPES, dtype)) throw new Error(`unknown dtype ${dtype}`);
  return DTYPES[dtype];
}

export const elementCount = (shape) => shape.reduce((count, dim) => count * dim, 1);

export const isTensor = (value) => typeof value?.dtype === 'string' && 'data' in value;

/** The length of a tensor's `data`. */
export function storageLength({ dtype, shape }) {
  const { bits = 8, parts = 1 } = dtypeInfo(dtype);
  return Math.ceil((elementCount(shape) * parts * bits) / 8);
}

/** The elements as numbers (or bigints, or strings): unpacked, and decoded from bits. */
export function valuesOf({ dtype, shape, data }) {
  const { bits, decode } = dtypeInfo(dtype);
  if (data[Symbol.toStringTag] === 'Float16Array' || (!bits && !decode)) return data;
  const values = new Float64Array(elementCount(shape));
  for (let i = 0; i < values.length; i++) {
    const code = bits ? (data[(i * bits) >> 3] >> ((i * bits) & 7)) & ((1 << bits) - 1) : data[i];
    values[i] = decode ? decode(code) : code;
  }
  return values;
}

/** The narrowest floats have few enough codes to try them all. */
function nearestCode({ bits = 8, decode }) {
  const table = Array.from({ length: 1 << bits }, (_, code) => decode(code));
  return (value) => {
    const exact = table.findIndex((candidate) => Object.is(candidate, value));
    if (exact >= 0) return exact;
    return table.reduce(
      (best, candidate, code) => (abs(candidate - value) < abs(table[best] - value) ? code : best),
      0,
    );
  };
}

/** A plain tensor from a flat list of values, in any dtype: the inverse of `valuesOf`. */
export function tensorOf(values, shape = [values.length], dtype = 'float32') {
  const info = dtypeInfo(dtype);
  if (values.length !== elementCount(shape) * (info.parts ?? 1)) {
    throw new Error(`${values.length} values do not fill the shape [${shape}]`);
  }
  const encode = info.encode ?? (info.float && info.decode ? nearestCode(info) : undefined);
  if (!info.bits) return { dtype, shape, data: info.array.from(values, encode) };
  const data = new Uint8Array(storageLength({ dtype, shape }));
  for (let i = 0; i < values.length; i++) {
    const code = (encode ? encode(values[i]) : values[i]) & ((1 << info.bits) - 1);
    data[(i * info.bits) >> 3] |= code << ((i * info.bits) & 7);
  }
  return { dtype, shape, data };
}

/** A copy of the bytes of `view`, as the typed array that holds `dtype`. */
export function storageOf(dtype, view) {
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice();
  return new (dtypeInfo(dtype).array)(bytes.buffer);
}
