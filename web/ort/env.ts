import type { LoadOptions } from '../base/types.js';

/** onnxruntime's global settings. Clients write many that mean nothing here, so every object is open. */
export interface Env {
  logLevel: 'verbose' | 'info' | 'warning' | 'error' | 'fatal';
  wasm: { numThreads?: number; proxy?: boolean; [flag: string]: unknown };
  webgl: Record<string, unknown>;
  webgpu: Record<string, unknown>;
  versions: { common: string; web?: string; node?: string };
  /** Options of `load` for every session, including those that a library creates. */
  weftnn: LoadOptions;
  [flag: string]: unknown;
}

export const env: Env = {
  logLevel: 'warning',
  wasm: {},
  webgl: {},
  webgpu: { profiling: {} },
  // The version of the API that is followed. With `web` set, clients would fetch onnxruntime's engine from a CDN.
  versions: { common: '1.31.0' },
  weftnn: {},
};
