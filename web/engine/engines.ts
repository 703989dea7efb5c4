// Chooses a binary, and starts one engine for each that is used.
import { WeftError, wrapError } from '../base/error.js';
import { checkChoice } from '../base/options.js';
import type { Binary, EngineBinary, MemoryUsage } from '../base/types.js';
import { Engine } from './engine.js';
import type { Host } from './host.js';
import { instantiate, PAGES_PER_MIB } from './instantiate.js';
import { MAX_THREADS } from './native.js';

export const BINARIES: readonly Binary[] = ['relaxed-threads', 'relaxed', 'plain-threads', 'plain'];

// As the binaries were linked.
const INITIAL_PAGES = 4 * PAGES_PER_MIB;
// A shared memory reserves its maximum at once, which phones may refuse.
const MAXIMUM_PAGES = [4096, 2048, 1024, 512].map((mib) => mib * PAGES_PER_MIB);

/** Whether the host accepts a function, from v128 to v128, with these instructions. */
function accepts(...code: number[]): boolean {
  const header = [0, 97, 115, 109, 1, 0, 0, 0];
  const types = [1, 6, 1, 96, 1, 123, 1, 123];
  const body = [0, ...code, 11];
  return WebAssembly.validate(
    new Uint8Array([...header, ...types, 3, 2, 1, 0, 10, body.length + 2, 1, body.length, ...body]),
  );
}

const LOCAL_GET = [32, 0];
const RELAXED_MADD = [253, 133, 2];

function hasRelaxedSimd(): boolean {
  return accepts(...LOCAL_GET, ...LOCAL_GET, ...LOCAL_GET, ...RELAXED_MADD);
}

function makeMemory(shared: boolean): { memory: WebAssembly.Memory; mostBytes: number } | undefined {
  for (const maximum of MAXIMUM_PAGES) {
    try {
      const memory = new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });
      return { memory, mostBytes: (maximum / PAGES_PER_MIB) * 2 ** 20 };
    } catch {
      // Try a smaller one.
    }
  }
  return undefined;
}

async function start(host: Host, wanted: EngineBinary): Promise<Engine> {
  const shared = wanted.endsWith('threads') ? makeMemory(true) : undefined;
  const binary = shared ? wanted : (wanted.replace('-threads', '') as EngineBinary);
  const heap = shared ?? makeMemory(false);
  if (!heap) throw new WeftError('out-of-memory', 'the host refused a memory for the engine');
  const { memory, mostBytes } = heap;
  // Compiling goes on in the background, so it starts first.
  const [module, factory] = await Promise.all([host.compile(binary), host.importScript(Boolean(shared))]);
  const settings = {
    wasmMemory: memory,
    mainScriptUrlOrBlob: shared && host.workerScript?.(),
    onThreadRefused() {
      engine.threadRefused = true;
    },
  };
  const engine: Engine = new Engine(binary, await instantiate(factory, module, settings), memory, mostBytes);
  return engine;
}

function chooseBinary(host: Host, wanted: Binary | undefined): Binary {
  if (typeof WebAssembly !== 'object' || !accepts(...LOCAL_GET)) {
    throw new WeftError('unsupported', 'this host has no WebAssembly SIMD');
  }
  if (wanted === undefined) return `${hasRelaxedSimd() ? 'relaxed' : 'plain'}${host.canUseThreads() ? '-threads' : ''}`;
  checkChoice(wanted, 'binary', BINARIES);
  if ((wanted.startsWith('relaxed') && !hasRelaxedSimd()) || (wanted.endsWith('threads') && !host.canUseThreads())) {
    throw new WeftError('unsupported', `this host cannot run the binary "${wanted}"`);
  }
  return wanted;
}

const starting = new Map<EngineBinary, Promise<Engine>>();
const started = new Set<Engine>();

export async function getEngine(host: Host, wanted?: Binary): Promise<Engine> {
  return engineOf(host, chooseBinary(host, wanted));
}

export const getGpuEngine = (host: Host): Promise<Engine> => engineOf(host, 'webgpu');

async function engineOf(host: Host, binary: EngineBinary): Promise<Engine> {
  let promise = starting.get(binary);
  if (!promise) {
    promise = start(host, binary);
    starting.set(binary, promise);
  }
  const forget = (): boolean => starting.get(binary) === promise && starting.delete(binary);
  const engine = await promise.catch((error) => {
    forget();
    throw wrapError('engine-failed', `cannot start the engine (${binary}.wasm)`, error);
  });
  if (!engine.failure) {
    started.add(engine);
    return engine;
  }
  forget();
  started.delete(engine);
  return engineOf(host, binary);
}

/** Grows the engine's pool, and returns how many threads a model may ask for. */
export function growPool(engine: Engine, threads: number): number {
  const count = engine.binary.endsWith('threads') ? Math.min(threads, MAX_THREADS) : 1;
  if (count > 1 && !engine.threadRefused) engine.call((native) => native.startThreads(count));
  return count;
}

/** Waits until the pool has this many threads, or will get no more. */
export async function awaitPool(host: Host, engine: Engine, threads: number): Promise<void> {
  await host.awaitThreads?.(() => engine.threadRefused || engine.native.threadsRunning() >= threads);
}

/** The buffers on all of this thread's GPUs. */
export const gpuUsage = { bytes: 0 };

/** What this thread's engines hold. */
export function memoryHere(resetPeak: boolean): MemoryUsage {
  const usage = { liveBytes: 0, peakBytes: 0, heapBytes: 0, gpuBytes: gpuUsage.bytes };
  for (const engine of started) {
    if (engine.failure) continue;
    if (resetPeak) engine.native.resetPeak();
    usage.liveBytes += engine.native.liveBytes();
    usage.peakBytes += engine.native.peakBytes();
    usage.heapBytes += engine.heapBytes;
  }
  return usage;
}
