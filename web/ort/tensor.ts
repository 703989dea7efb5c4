import { DTYPES, type DType, dtypeOfArray, type NumericArray, type TensorDataTypes } from '../base/dtypes.js';
import { classOf, describe } from '../base/error.js';
import type { GpuBuffer } from '../base/tensor.js';
import type { Pixels } from './images.js';
import {
  dataUrlOf,
  type FromImageOptions,
  type Picture,
  readImage,
  type ToImageOptions,
  writeImage,
} from './images.js';

type Data = TensorDataTypes[DType];
type Items = ArrayBufferView | readonly (number | bigint | boolean | string)[];

type Location = 'cpu' | 'gpu-buffer' | 'none';

export interface FromGpuBufferOptions<T extends DType> {
  dataType?: T;
  dims: readonly number[];
  download?(): Promise<Data>;
  dispose?(): void;
}

interface HalfArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): Data;
  from(items: readonly unknown[]): Data;
}

// Looked up on each use, so that a polyfill may load after this file.
const halfArray = (): HalfArrayClass | undefined => (globalThis as { Float16Array?: HalfArrayClass }).Float16Array;

function inferType(items: Items): DType {
  if (Array.isArray(items) && typeof items[0] === 'string') return 'string';
  if (Array.isArray(items) && typeof items[0] === 'boolean') return 'bool';
  const type = ArrayBuffer.isView(items) && dtypeOfArray(classOf(items));
  if (!type) throw new TypeError(`cannot tell a tensor's type from ${describe(items)}: give the type first`);
  return type.name;
}

function dataOf(name: DType, items: Items): Data {
  const type = DTYPES.get(name);
  if (!type)
    throw new TypeError(`the tensor's type is ${describe(name)}: expected one of ${[...DTYPES.keys()].join(', ')}`);
  const Half = name === 'float16' ? halfArray() : undefined;
  const given = classOf(items);
  if (Array.isArray(items)) {
    if (!type.array) return items;
    if (Half) return Half.from(items);
    // In the others, the array holds bits and not values.
    if (/^(u?int(8|16|32|64)|float(32|64)|bool)$/.test(name)) {
      const data = new type.array(items.length);
      (data as { set(values: unknown[]): void }).set(name.endsWith('int64') ? items.map(BigInt) : items);
      return data;
    }
  } else if (given === 'Uint8ClampedArray') {
    if (name === 'uint8') return new Uint8Array(items as Uint8ClampedArray);
  } else if (type.accepts.includes(given)) {
    const { buffer, byteOffset, length } = items as NumericArray;
    return Half && given === 'Uint16Array' ? new Half(buffer, byteOffset, length) : (items as Data);
  }
  throw new TypeError(`the data of a ${name} tensor is ${describe(items)}: expected ${type.accepts[0]}`);
}

function sizeOf(dims: readonly number[]): number {
  if (!Array.isArray(dims)) throw new TypeError(`dims is ${describe(dims)}: expected an array of sizes`);
  let size = 1;
  for (const dim of dims) {
    if (!Number.isSafeInteger(dim)) throw new TypeError(`dims holds ${describe(dim)}: expected whole numbers`);
    if (dim < 0) throw new RangeError(`dims holds ${dim}: expected sizes of 0 or more`);
    size *= dim;
  }
  return size;
}

/** onnxruntime's tensor. float16 data is a Float16Array where the host has one. */
export class Tensor<T extends DType = DType> {
  readonly type: T;
  dims: readonly number[];
  readonly size: number;
  // These have onnxruntime's names and are not #private: clients reach into them, wrap tensors in proxies, and
  // rebuild them after postMessage.
  private cpuData: TensorDataTypes[T] | undefined;
  private dataLocation: Location = 'cpu';
  declare private gpuBufferData?: GpuBuffer;
  declare private downloader?: () => Promise<Data>;
  declare private disposer?: () => void;

  constructor(type: T, data: Items, dims?: readonly number[]);
  constructor(data: Items, dims?: readonly number[]);
  constructor(first: T | Items, second?: Items, third?: readonly number[]) {
    const isTyped = typeof first === 'string';
    this.type = isTyped ? first : (inferType(first) as T);
    const data = dataOf(this.type, isTyped ? (second as Items) : first);
    this.cpuData = data as TensorDataTypes[T];
    this.dims = (isTyped ? third : (second as number[] | undefined)) ?? [data.length];
    this.size = sizeOf(this.dims);
    const bits = DTYPES.get(this.type)?.bits || 8;
    if (data.length !== (bits < 8 ? Math.ceil((this.size * bits) / 8) : this.size)) {
      throw new Error(
        `a ${this.type} tensor of dims [${this.dims.join(', ')}] cannot have data of length ${data.length}`,
      );
    }
  }

  static async fromImage(image: Picture, options?: FromImageOptions): Promise<Tensor<'float32'>> {
    return new Tensor('float32', ...(await readImage(image, options)));
  }

  static fromPinnedBuffer<T extends DType>(type: T, data: TensorDataTypes[T], dims?: readonly number[]): Tensor<T> {
    return new Tensor(type, data, dims);
  }

  static fromGpuBuffer<T extends DType = 'float32'>(buffer: GpuBuffer, options: FromGpuBufferOptions<T>): Tensor<T> {
    const { dataType = 'float32' as T, dims, download, dispose } = options;
    const tensor = new Tensor(dataType, new (DTYPES.get(dataType)?.array ?? Array)(0) as Items);
    const fields = { dims, size: sizeOf(dims), cpuData: undefined, dataLocation: 'gpu-buffer' };
    return Object.assign(tensor, fields, { gpuBufferData: buffer, downloader: download, disposer: dispose });
  }

  get gpuBuffer(): GpuBuffer {
    if (!this.gpuBufferData) throw new Error('the tensor is not on the GPU');
    return this.gpuBufferData;
  }

  get data(): TensorDataTypes[T] {
    if (this.dataLocation === 'gpu-buffer') throw new Error('the tensor is on the GPU: await getData() first');
    if (!this.cpuData) throw new Error('the tensor was disposed');
    return this.cpuData;
  }

  get location(): Location {
    return this.dataLocation;
  }

  async getData(releaseData?: boolean): Promise<TensorDataTypes[T]> {
    if (this.dataLocation === 'gpu-buffer') {
      if (!this.downloader) throw new Error('the tensor was made from a GPU buffer without the option download');
      this.cpuData = dataOf(this.type, await this.downloader()) as TensorDataTypes[T];
      this.dataLocation = 'cpu';
      if (releaseData) this.releaseBuffer();
    }
    return this.data;
  }

  /** A tensor that shares this one's data. */
  reshape(dims: readonly number[]): Tensor<T> {
    if (this.dataLocation === 'gpu-buffer')
      return Tensor.fromGpuBuffer(this.gpuBuffer, { dataType: this.type, dims, download: this.downloader });
    return new Tensor(this.type, this.data, dims);
  }

  toImageData(options: ToImageOptions = {}): Pixels {
    return writeImage(this.data, this.dims, options);
  }

  toDataURL(options: ToImageOptions = {}): string {
    return dataUrlOf(this.data, this.dims, options);
  }

  private releaseBuffer(): void {
    this.disposer?.();
    if (this.gpuBufferData) this.gpuBufferData = this.downloader = this.disposer = undefined;
  }

  dispose(): void {
    this.releaseBuffer();
    this.cpuData = undefined;
    this.dataLocation = 'none';
  }
}

export declare namespace Tensor {
  type Type = DType;
  type DataType = Data;
  type DataTypeMap = TensorDataTypes;
}
