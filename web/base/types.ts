import type { DType } from './dtypes.js';
import type { Feed, GpuDevice, Tensor } from './tensor.js';

/** A URL or a path (in Node) of a file or a folder, `hf:OWNER/NAME[/FILE]`, the file itself, or a folder's files. */
export type ModelSource =
  string | URL | ArrayBufferLike | ArrayBufferView | Blob | Response | ArrayLike<Blob & { name: string }>;

export type Binary = 'relaxed-threads' | 'relaxed' | 'plain-threads' | 'plain';

/** The fifth is the plain one with the GPU's planner, which no other model has to fetch. */
export type EngineBinary = Binary | 'webgpu';

export type Device = 'cpu' | 'webgpu';

export interface Progress {
  /** The URL of the file being downloaded. */
  url: string;
  loaded: number;
  /** Absent while the size is not known. Never below `loaded`. */
  total?: number;
}

/** The files of a LoRA adapter, by name. */
export type AdapterFiles<File = Uint8Array> = Record<'adapter_config.json' | 'adapter_model.safetensors', File>;

/** The path, URL or `hf:` name of an adapter's folder, or its files. */
export type AdapterSource = string | URL | ArrayLike<File> | AdapterFiles<ModelSource>;

export interface LoadOptions {
  /**
   * By default 'cpu'. 'webgpu' takes any adapter, and fails if there is none. 'auto' takes a hardware adapter if there is
   * one, and else the CPU. With the caller's own GPUDevice, the engine runs on this thread.
   */
  device?: Device | 'auto' | GpuDevice;
  /** This model's share of the thread pool. By default one for each core, up to 8. */
  threads?: number;
  /** Makes random operators repeatable. */
  seed?: number;
  /** Runs the engine in a worker, which all such models share. On by default on a page's main thread. */
  worker?: boolean;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /**
   * Keeps downloads for later loads, offline too.
   * A string names a separate cache, which in Node is a folder. On by default for `hf:`.
   */
  cache?: boolean | string;
  /** Sent with the requests for the model and its external data, and never to another origin than the model's. */
  headers?: Readonly<Record<string, string>> | Headers;
  /** How often a download that is cut, stalls or meets a server error is tried again. By default 3. */
  retries?: number;
  /** The milliseconds of silence after which a download has stalled. By default 30,000. */
  stallTimeout?: number;
  /** The SHA-256 of the model's file in hex, or a list with those of its external data too. Any other file is refused. */
  sha256?: string | readonly string[];
  /** The files that an ONNX model's weights refer to, by location. Those not given are looked for beside the model. */
  externalData?: Record<string, ModelSource> | ReadonlyMap<string, ModelSource>;
  /** Quantises large matrices of floats as they are read. */
  weights?: 'int8' | 'int4';
  /** Exceptions to `weights`, by patterns for whole names, in which * is any text. The first that matches counts. */
  weightTypes?: Readonly<Record<string, 'keep' | 'int8' | 'int4'>>;
  /** A LoRA adapter in PEFT's format, which is applied to the model. */
  adapter?: AdapterSource;
  /** Sizes for symbolic dimensions. */
  dims?: Record<string, number>;
  /** False runs the graph as the file has it. */
  optimize?: boolean;
  /** Inner values that must survive optimisation, to be fed or fetched. */
  keep?: readonly string[];
  /** The engine binary, instead of the fastest that the host supports. */
  binary?: Binary;
  /** @internal `headers`, once checked and bound to their origin. */
  access?: Access;
  /** @internal The name of a source that is not a URL or a path. */
  fileName?: string;
  /** @internal The source has neighbours, which may hold a tokenizer. */
  isInFolder?: boolean;
  /** @internal The model is to generate text, so its neighbours are looked for in any case. */
  needsTokenizer?: boolean;
  /** @internal The adapter goes into the matrices that are floats, and not beside them. */
  mergesAdapter?: boolean;
  /** @internal Leaves large weights in their files until the model first runs. */
  deferred?: boolean;
  /** @internal A scalar input takes any shape, and `dims` may name dimensions that the model lacks. */
  asOnnxRuntime?: boolean;
}

/** @internal Headers, and the one origin that may see them. */
export interface Access {
  origin: string;
  /** With the names in lower case. */
  headers: [name: string, value: string][];
}

export interface CacheOptions {
  /** The cache, as `load` was given it. By default the one that `true` means. */
  cache?: true | string;
}

export interface ClearCacheOptions extends CacheOptions {
  /** Removes only this file, and the external data that no other cached model uses. */
  url?: string | URL;
}

export interface CachedFile {
  url: string;
  /** In bytes. */
  size: number;
  /** Milliseconds since 1970. */
  savedAt: number;
}

export interface ValueInfo {
  name: string;
  dtype: DType;
  /** A symbolic dimension is its name, or '?'. Null if even the rank is open. */
  shape: (number | string)[] | null;
  /** Absent for a tensor. `dtype` is then that of the items or of the map's values. */
  kind?: 'sequence' | 'map';
  /** For a map, or a sequence of maps. */
  keyDtype?: DType;
  optional?: true;
}

/** What is known of a value. Any part may be absent. */
export interface ValueType {
  dtype?: DType;
  /** A dimension is a size, a symbol, or null if it is not known. */
  shape?: readonly (number | string | null)[];
  /** Absent for a tensor. `dtype` is then that of the items or of the map's values. */
  kind?: 'sequence' | 'map';
  keyDtype?: DType;
  optional?: boolean;
}

export interface Metadata {
  graphName: string;
  producerName: string;
  producerVersion: string;
  domain: string;
  description: string;
  modelVersion: number;
  /** The file's own keys and values. */
  properties: Record<string, string>;
}

export type Feeds = Readonly<Record<string, Feed>>;

/** Most models give only tensors. For one that gives sequences, maps or optionals, ask for `run<Value>(...)`. */
export type Results<T = Tensor> = Record<string, T>;

export interface RunOptions {
  /** The values to compute, inner ones too. By default the model's outputs. */
  outputs?: readonly string[];
  /** These outputs stay on the GPU, as GpuTensors. The model's engine must be on this thread. */
  resident?: readonly string[];
  signal?: AbortSignal;
  /** Instead of the model's share of the pool. */
  threads?: number;
  /** Logs each operator as it ends, with its shapes and time: to `console.error`, or to this function. */
  verbose?: boolean | ((call: OperatorCall) => void);
}

/** One call of one operator. */
export interface OperatorCall {
  op: string;
  /** The node's name, or else that of its first output, or its operator. */
  name: string;
  device: Device;
  /** The nodes whose subgraphs hold it, outermost first. */
  parents: string[];
  /** An omitted one is null. */
  inputs: (ValueType | null)[];
  outputs: (ValueType | null)[];
  /** The size of all its outputs. */
  outputBytes: number;
  /** From the start of the run, less the time that watching took. */
  startMs: number;
  /** Without the nodes of its subgraphs, and with them. */
  ms: number;
  totalMs: number;
  /** The most that the engine held during the call, weights included. */
  peakBytes: number;
  /** Buffers taken from the heap, and from the pool. */
  allocations: number;
  poolHits: number;
}

export interface PlanOptions {
  inputs?: readonly string[];
  outputs?: readonly string[];
}

export interface PlanStep {
  op: string;
  name: string;
  device: Device;
  /** Why a step of a model on the GPU runs on the CPU. */
  reason?: string;
  /** The inputs that must first come back from the GPU, which makes the step a trip. */
  waitsFor?: string[];
  /** An omitted one is ''. */
  inputs: string[];
  outputs: string[];
}

export interface StreamOptions {
  /** For each output to carry, the input that it becomes in the next run. */
  carry: Readonly<Record<string, string>>;
  /** First values of carried inputs. By default zeros, and empty along an axis that grows. */
  initial?: Feeds;
}

export interface MemoryUsage {
  /** Weights, and the tensors of runs and streams. */
  liveBytes: number;
  peakBytes: number;
  /** What the engines have taken from the host. */
  heapBytes: number;
  /** The buffers of models on the GPU, and of the GpuTensors that they gave. */
  gpuBytes: number;
}

export type Format = 'weft' | 'onnx' | 'json' | 'dot';

export interface SaveOptions {
  /** By default the one that the extension of `to` names, or else 'weft'. */
  format?: Format;
  /** A path (in Node), which is replaced atomically, or a stream, which is closed at the end. */
  to?: string | URL | WritableStream<Uint8Array>;
  /** Stores large float weights in this type. The model's inputs, outputs and arithmetic keep theirs. */
  weights?: 'float16' | 'int8' | 'int4';
  /** Exceptions to `weights`, by patterns for whole names, in which * is any text. The first that matches counts. */
  weightTypes?: Readonly<Record<string, 'keep' | 'float16' | 'int8' | 'int4'>>;
  /** Real feeds, by which matrices are rounded to suit their inputs. A decoder needs only `input_ids`. */
  calibration?: readonly Feeds[];
  /** Told before each weight is narrowed how many have been. */
  onProgress?: (progress: { done: number; total: number }) => void;
  /** Told what `weights` costs, before anything is written. */
  onNarrowed?: (weights: NarrowedWeight[]) => void;
}

export interface NarrowedWeight {
  name: string;
  /** The narrowest that holds its elements. */
  dtype: DType;
  /** For each element, without the scales. */
  bits: number;
  isCalibrated: boolean;
  elements: number;
  maxError: number;
  /** The norm of the error over that of the weight. */
  relativeError: number;
}
