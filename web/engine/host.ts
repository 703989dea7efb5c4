import type { EngineBinary } from '../base/types.js';
import type { FileHost } from '../io/hosts/file-host.js';
import type { EngineFactory } from './native.js';

/** All that differs between Node and the web. Each entry point has one, so bundlers never meet a `node:` import. */
export interface Host extends FileHost {
  canUseThreads(): boolean;
  cores(): number;
  /** @internal */
  importScript(threads: boolean): Promise<EngineFactory>;
  /** @internal */
  compile(binary: EngineBinary | 'planner'): Promise<WebAssembly.Module>;
  /** Where threads only start while the event loop turns: waits, for a limited time, until `ready`. */
  awaitThreads?(ready: () => boolean): Promise<void>;
  /** The script for the engine's worker and the pool's threads, if it is not the one that a bundler would find. */
  workerScript?(): string | undefined;
  /** @internal The way to WebGPU, or why there is none. */
  findWebGpu(): Promise<GPU | string>;
  /** Lets pending events and timers run. */
  nextTask(): Promise<void>;
  /**
   * In Node, where a loop of awaited runs would keep timers and sockets waiting: whether it has been `ms` since the
   * first call in this turn of the event loop.
   */
  turnHasLasted?(ms: number): boolean;
}

export interface Configuration {
  /** The folder that holds the .wasm files, gpu.js and xgrammar.js, or a function from a file's name to its URL. */
  wasmUrl?: string | URL | ((file: string) => string | URL);
  /** The worker's script: `weftnn/worker`, bundled or served with the files beside it. */
  workerUrl?: string | URL;
  /** The same for a generator's worker: `weftnn/generate/worker`. */
  generatorWorkerUrl?: string | URL;
}

/** @internal */
export type WorkerSetting = 'workerUrl' | 'generatorWorkerUrl';

const configuration: Configuration = {};

/** For hosts that must place the engine's files themselves. Call it before the first `load`. */
export function configure(settings: Configuration): void {
  Object.assign(configuration, settings);
}

/** @internal */
export function configuredWorkerUrl(host: Host, setting: WorkerSetting = 'workerUrl'): string | undefined {
  const url = configuration[setting];
  return url === undefined ? undefined : host.resolveUrl(String(url));
}

/** @internal Where `wasmUrl` says that one of the engine's files is, if it is set. */
export function configuredLocation(file: string): string | undefined {
  const { wasmUrl } = configuration;
  if (typeof wasmUrl === 'function') return String(wasmUrl(file));
  return wasmUrl === undefined ? undefined : `${String(wasmUrl).replace(/\/$/, '')}/${file}`;
}

/** @internal The GPU's code and shaders, which are fetched only for a model that runs there. */
export function gpuLocation(): string {
  // Bundlers only follow this literal form.
  return configuredLocation('gpu.js') ?? new URL('./gpu.js', import.meta.url).href;
}

/** @internal */
export function wasmLocation(binary: EngineBinary | 'planner'): string {
  const configured = configuredLocation(`${binary}.wasm`);
  if (configured !== undefined) return configured;
  // Bundlers only follow this literal form.
  switch (binary) {
    case 'relaxed-threads':
      return new URL('./relaxed-threads.wasm', import.meta.url).href;
    case 'relaxed':
      return new URL('./relaxed.wasm', import.meta.url).href;
    case 'plain-threads':
      return new URL('./plain-threads.wasm', import.meta.url).href;
    case 'webgpu':
      return new URL('./webgpu.wasm', import.meta.url).href;
    case 'planner':
      return new URL('./planner.wasm', import.meta.url).href;
    default:
      return new URL('./plain.wasm', import.meta.url).href;
  }
}
