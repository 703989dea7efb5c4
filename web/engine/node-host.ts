import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import { nodeFileHost } from '../io/hosts/node.js';
import { localPath } from '../io/hosts/node-files.js';
import { type Host, wasmLocation } from './host.js';

let turnStartMs: number | undefined;

function turnHasLasted(ms: number): boolean {
  const now = performance.now();
  if (turnStartMs === undefined) {
    turnStartMs = now;
    setImmediate().then(() => {
      turnStartMs = undefined;
    });
  }
  return now - turnStartMs >= ms;
}

// Through a variable, so that bundlers do not look for a package that is optional.
const DAWN = 'webgpu';
// Dawn's devices die with this object.
let dawn: GPU | undefined;

async function findWebGpu(): Promise<GPU | string> {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  try {
    const { create } = await import(/* webpackIgnore: true */ /* @vite-ignore */ DAWN);
    dawn ??= create(['disable-dawn-features=timestamp_quantization']);
    return dawn as GPU;
  } catch (error) {
    return `navigator.gpu is not set, and the package "${DAWN}" did not load (${(error as Error).message})`;
  }
}

export const nodeHost: Host = {
  ...nodeFileHost,

  canUseThreads: () => typeof SharedArrayBuffer === 'function',

  cores: availableParallelism,

  async importScript(threads) {
    // Each script serves the plain binary as well as the relaxed one.
    return (await (threads ? import('./relaxed-threads.js') : import('./node.js'))).default;
  },

  async compile(binary) {
    const location = wasmLocation(binary);
    const path = localPath(location);
    return WebAssembly.compile(path === undefined ? await (await fetch(location)).arrayBuffer() : readFileSync(path));
  },

  findWebGpu,

  nextTask: () => setImmediate(),

  turnHasLasted,
};
