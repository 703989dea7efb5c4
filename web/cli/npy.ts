// NumPy's .npy files, versions 1 to 3.
import { DTYPES, type DType, type DTypeInfo } from '../base/dtypes.js';
import { invalid } from '../base/error.js';
import type { Tensor } from '../base/tensor.js';

const MAGIC = '\x93NUMPY';
const HEADER_ALIGNMENT = 64;

const CODES: Readonly<Record<string, DType>> = {
  b1: 'bool',
  f2: 'float16',
  f4: 'float32',
  f8: 'float64',
  i1: 'int8',
  i2: 'int16',
  i4: 'int32',
  i8: 'int64',
  u1: 'uint8',
  u2: 'uint16',
  u4: 'uint32',
  u8: 'uint64',
};

export const isNpy = (file: Buffer): boolean => file.toString('latin1', 0, MAGIC.length) === MAGIC;

export const npyHolds = (dtype: DType): boolean => dtype === 'string' || Object.values(CODES).includes(dtype);

function readHeader(file: Buffer): { descr: string; isFortran: boolean; shape: number[]; body: Buffer } {
  if (file.length < 12) throw invalid('the .npy header is truncated');
  const version = file[6];
  if (version < 1 || version > 3) throw invalid(`it is a .npy file of version ${version}: expected 1, 2 or 3`);
  const end = version === 1 ? 10 + file.readUInt16LE(8) : 12 + file.readUInt32LE(8);
  if (end > file.length) throw invalid('the .npy header is truncated');
  const header = file.toString('latin1', version === 1 ? 10 : 12, end);
  const field = (key: string, value: string): string => {
    const match = new RegExp(`['"]${key}['"]\\s*:\\s*${value}`).exec(header);
    if (!match) throw invalid(`the .npy header has no valid "${key}": ${header.trim().slice(0, 200)}`);
    return match[1];
  };
  // Python 2 wrote sizes as 3L.
  const sizes = field('shape', '\\(((?:\\s*\\d+L?\\s*,)*(?:\\s*\\d+L?)?)\\s*\\)').match(/\d+/g) ?? [];
  if (!sizes.every((size) => Number.isSafeInteger(Number(size))))
    throw invalid('the .npy header has an impossible size');
  return {
    descr: field('descr', `['"]?(\\[|[^'"]*)`),
    isFortran: field('fortran_order', '(True|False)') === 'True',
    shape: sizes.map(Number),
    body: file.subarray(end),
  };
}

/** The same items with the last axis varying fastest, instead of the first. */
function toRowMajor(body: Buffer, shape: number[], width: number): Buffer {
  const result = Buffer.alloc(body.length);
  const strides = shape.map((_, axis) => shape.slice(0, axis).reduce((a, b) => a * b, width));
  const index = shape.map(() => 0);
  for (let to = 0, from = 0; to < body.length; to += width) {
    for (let i = 0; i < width; i++) result[to + i] = body[from + i];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

function readString(item: Buffer, isUnicode: boolean): string {
  let text = isUnicode ? '' : item.toString('utf8');
  for (let at = 0; isUnicode && at < item.length; at += 4) {
    const point = item.readUInt32LE(at);
    if (point > 0x10ffff) throw invalid(`a string holds 0x${point.toString(16)}, which is not a Unicode character`);
    text += String.fromCodePoint(point);
  }
  let end = text.length;
  while (text[end - 1] === '\0') end--;
  return text.slice(0, end);
}

export function readNpy(file: Buffer): Tensor {
  const { descr, isFortran, shape, body } = readHeader(file);
  const [, order, kind, size] = /^([<>|=]?)([a-zA-Z])([1-9]\d*)$/.exec(descr) ?? [];
  const dtype = kind === 'U' || kind === 'S' ? 'string' : CODES[kind + size];
  if (!dtype) {
    const held = descr === '[' ? 'records' : descr.includes('O') ? 'pickled Python objects' : `the type "${descr}"`;
    throw invalid(`it holds ${held}: expected real numbers, booleans or strings, as astype() gives`);
  }
  const width = Number(size) * (kind === 'U' ? 4 : 1);
  const count = shape.reduce((a, b) => a * b, 1);
  if (body.length !== count * width) {
    throw invalid(`${dtype} [${shape.join(', ')}] takes ${count * width} bytes, but the file has ${body.length}`);
  }
  const items = isFortran ? toRowMajor(body, shape, width) : Buffer.from(body);
  const unit = kind === 'U' ? 4 : width;
  if (order === '>' && kind !== 'S' && unit > 1) items[`swap${(8 * unit) as 16 | 32 | 64}`]();
  const { array } = DTYPES.get(dtype) as DTypeInfo;
  if (!array) {
    const item = (_: unknown, i: number): string =>
      readString(items.subarray(i * width, (i + 1) * width), kind === 'U');
    return { dtype, shape, data: Array.from({ length: count }, item) } as Tensor;
  }
  const data = new array(count);
  new Uint8Array(data.buffer).set(items);
  return { dtype, shape, data } as Tensor;
}

function encodeStrings(strings: string[]): [string, Uint32Array] {
  const points = strings.map((text) => Array.from(text, (character) => character.codePointAt(0) as number));
  const length = points.reduce((most, list) => Math.max(most, list.length), 1);
  const body = new Uint32Array(length * points.length);
  for (const [i, list] of points.entries()) body.set(list, i * length);
  return [`U${length}`, body];
}

/** The pieces of the file. The dtype must be one that `npyHolds`. */
export function writeNpy({ dtype, shape, data }: Tensor): Uint8Array[] {
  const [code, body] = Array.isArray(data)
    ? encodeStrings(data)
    : [Object.keys(CODES).find((key) => CODES[key] === dtype), data];
  const sizes = shape.length === 1 ? `${shape[0]},` : shape.join(', ');
  const fields = `{'descr': '${body.BYTES_PER_ELEMENT === 1 ? '|' : '<'}${code}', 'fortran_order': False, 'shape': (${sizes}), }`;
  const header = Buffer.alloc(Math.ceil((fields.length + 11) / HEADER_ALIGNMENT) * HEADER_ALIGNMENT, ' ');
  header.write(`${MAGIC}\x01\x00..${fields}`, 'latin1');
  header.writeUInt16LE(header.length - 10, 8);
  header.write('\n', header.length - 1);
  return [header, new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
}
