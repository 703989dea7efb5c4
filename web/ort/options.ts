// Turns the arguments of InferenceSession.create into those of `load`.
import { classOf, describe } from '../base/error.js';
import type { GpuDevice } from '../base/tensor.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Model } from '../model/model.js';
import { env } from './env.js';

/** The options that have an effect. All others are accepted. */
export interface SessionOptions {
  /** With 'webgpu' before any provider for the CPU, a hardware GPU is used if there is one. */
  executionProviders?: readonly (string | { name: string; device?: GpuDevice; [option: string]: unknown })[];
  /** For all outputs, or by name. 'gpu-buffer' holds for a session that is on the GPU and on this thread. */
  preferredOutputLocation?: string | Readonly<Record<string, string>>;
  externalData?: readonly (string | { path: string; data: ModelSource })[];
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  graphOptimizationLevel?: 'disabled' | 'basic' | 'extended' | 'layout' | 'all';
  intraOpNumThreads?: number;
  /** Options of `load`, which win over all others. */
  weftnn?: LoadOptions;
  [option: string]: unknown;
}

export type CreateArguments =
  | [model: ModelSource, options?: SessionOptions]
  | [buffer: ArrayBufferLike, byteOffset: number, byteLength?: number, options?: SessionOptions];

export function checkOptions<T>(options: T | undefined): Partial<T> {
  if (options === undefined) return {};
  if (typeof options === 'object' && options !== null) return options;
  throw new TypeError(`options is ${describe(options)}: expected an object`);
}

function deviceOf({ executionProviders }: SessionOptions): LoadOptions['device'] {
  for (const provider of Array.isArray(executionProviders) ? executionProviders : []) {
    const { name, device } = typeof provider === 'string' ? { name: provider, device: undefined } : provider;
    if (name === 'webgpu') return device ?? 'auto';
    if (name === 'wasm' || name === 'cpu') break;
  }
  return 'cpu';
}

function loadOptionsOf(options: SessionOptions): LoadOptions {
  const { externalData, freeDimensionOverrides, graphOptimizationLevel, intraOpNumThreads } = options;
  const result: LoadOptions = { asOnnxRuntime: true, device: deviceOf(options) };
  // Clients count on a run's results arriving before the next event, so a page gets the worker only if it asks.
  if (env.wasm.proxy !== true) result.worker = false;
  // To onnxruntime-web, any other value means as many threads as suit the machine.
  const threads = [intraOpNumThreads, env.wasm.numThreads].find(
    (count) => Number.isSafeInteger(count) && Number(count) > 0,
  );
  if (threads) result.threads = threads;
  if (graphOptimizationLevel === 'disabled') result.optimize = false;
  if (freeDimensionOverrides) result.dims = { ...freeDimensionOverrides };
  if (externalData) {
    result.externalData = new Map(
      externalData.map((file) => (typeof file === 'string' ? [file, file] : [file.path, file.data])),
    );
  }
  return { ...result, ...env.weftnn, ...options.weftnn };
}

function loadArguments([model, second, byteLength, options]: CreateArguments): [ModelSource, SessionOptions] {
  if (typeof second !== 'number' || !classOf(model).endsWith('ArrayBuffer')) {
    return [model, checkOptions(second as SessionOptions)];
  }
  return [new Uint8Array(model as ArrayBufferLike, second, byteLength), checkOptions(options)];
}

let load: (source: ModelSource, options: LoadOptions) => Promise<Model>;

/** Each entry point gives its host's `load`, so that a bundle for the web holds nothing of Node. */
export function setLoader(loader: typeof load): void {
  load = loader;
}

export interface Loaded {
  model: Model;
  /** The outputs that stay on the GPU. */
  resident: string[];
}

export async function loadSession(args: CreateArguments): Promise<Loaded> {
  const [source, options] = loadArguments(args);
  const model = await load(source, loadOptionsOf(options));
  if (!model.gpuDevice) return { model, resident: [] };
  env.webgpu.device = model.gpuDevice;
  const { preferredOutputLocation: preferred } = options;
  const stays = (name: string): boolean =>
    (typeof preferred === 'string' ? preferred : preferred?.[name]) === 'gpu-buffer';
  return { model, resident: model.outputs.map(({ name }) => name).filter(stays) };
}
