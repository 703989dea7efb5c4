import type { Binary } from '../base/types.js';
import type { FileHost } from '../io/hosts/file-host.js';
import type { EngineFactory } from './native.js';

/** All that differs between Node and the web. Each entry point has one, so bundlers never meet a `node:` import. */
export interface Host extends FileHost {
  canUseThreads(): boolean;
  cores(): number;
  /** @internal */
  importScript(threads: boolean): Promise<EngineFactory>;
  /** @internal */
  compile(binary: Binary | 'planner'): Promise<WebAssembly.Module>;
  /** Where threads only start while the event loop turns: waits, for a limited time, until `ready`. */
  awaitThreads?(ready: () => boolean): Promise<void>;
  /** The script for the engine's worker and the pool's threads, if it is not the one that a bundler would find. */
  workerScript?(): string | undefined;
  /** Lets pending events and timers run. */
  nextTask(): Promise<void>;
  /**
   * In Node, where a loop of awaited runs would keep timers and sockets waiting: whether it has been `ms` since the
   * first call in this turn of the event loop.
   */
  turnHasLasted?(ms: number): boolean;
}

export interface Configuration {
  /** The folder that holds the .wasm files, or a function from a file's name to its URL. */
  wasmUrl?: string | URL | ((file: string) => string | URL);
  /** The worker's script: `weftnn/worker`, bundled or served with the files beside it. */
  workerUrl?: string | URL;
}

const configuration: Configuration = {};

/** For hosts that must place the engine's files themselves. Call it before the first `load`. */
export function configure(settings: Configuration): void {
  Object.assign(configuration, settings);
}

/** @internal */
export function configuredWorkerUrl(host: Host): string | undefined {
  const { workerUrl } = configuration;
  return workerUrl === undefined ? undefined : host.resolveUrl(String(workerUrl));
}

/** @internal */
export function wasmLocation(binary: Binary | 'planner'): string {
  const { wasmUrl } = configuration;
  if (typeof wasmUrl === 'function') return String(wasmUrl(`${binary}.wasm`));
  if (wasmUrl !== undefined) return `${String(wasmUrl).replace(/\/$/, '')}/${binary}.wasm`;
  // Bundlers only follow this literal form.
  switch (binary) {
    case 'relaxed-threads':
      return new URL('./relaxed-threads.wasm', import.meta.url).href;
    case 'relaxed':
      return new URL('./relaxed.wasm', import.meta.url).href;
    case 'plain-threads':
      return new URL('./plain-threads.wasm', import.meta.url).href;
    case 'planner':
      return new URL('./planner.wasm', import.meta.url).href;
    default:
      return new URL('./plain.wasm', import.meta.url).href;
  }
}
