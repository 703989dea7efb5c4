import { checkFlag, checkInteger, checkNames, checkRecord, checkSignal } from '../base/options.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { awaitPool, getEngine, growPool } from '../engine/engines.js';
import type { Host } from '../engine/host.js';
import type { Handle } from '../engine/native.js';
import { GpuLink } from '../gpu/link.js';
import { openGpu } from '../gpu/open.js';
import { withCache } from '../io/cache/load-cache.js';
import { HeldFiles } from '../io/files/held.js';
import { plainSource } from '../io/files/locate.js';
import { Graph } from './graph/graph.js';
import { LocalModel } from './local.js';
import { explainIfTooLarge, type Loading, readSource } from './read.js';

const MOST_DEFAULT_THREADS = 8;

export function defaultThreads(host: Host): number {
  return Math.min(host.cores(), MOST_DEFAULT_THREADS);
}

export function defaultSeed(): number {
  return Math.floor(Math.random() * 2 ** 52);
}

/** Gets a model after it has been read, and before it is optimised. */
export type Prepare = (engine: Engine, model: Handle) => void;

async function buildModel(loading: Loading, source: ModelSource | Graph, prepare?: Prepare): Promise<LocalModel> {
  const { host, options, held } = loading;
  const { signal, keep = [], dims = {}, optimize = true, binary, device = 'cpu' } = options;
  const { threads = defaultThreads(host), seed = defaultSeed() } = options;
  const settings = {
    threads: checkInteger(threads, 'threads', 1),
    seed: checkInteger(seed, 'seed', 0),
    optimize: checkFlag(optimize, 'optimize'),
    deferred: held !== undefined,
    asOnnxRuntime: options.asOnnxRuntime === true,
    keep: checkNames(keep, 'keep'),
    dims: Object.entries(checkRecord(dims, 'dims')).map(([name, size]) => ({
      name,
      size: checkInteger(size, `dims.${name}`, 0),
    })),
  };
  checkSignal(signal);
  if (
    source instanceof Graph &&
    (options.weights !== undefined || (binary ?? source.engine.binary) !== source.engine.binary)
  ) {
    return loadHere(host, await source.save(), options, prepare);
  }

  // The engine and its threads start while the file downloads.
  const getting = source instanceof Graph ? Promise.resolve(source.engine) : getEngine(host, binary);
  const starting = getting.then(async (engine) => {
    settings.threads = growPool(engine, settings.threads);
    await awaitPool(host, engine, settings.threads);
    return engine;
  });
  starting.catch(() => {});
  // A missing GPU is reported before any download. A graph is taken as it is now, before anything is awaited.
  const opening = device === 'cpu' ? undefined : openGpu(host, device);
  if (opening && !(source instanceof Graph)) await opening;
  const [engine, parsed] =
    source instanceof Graph ? [source.engine, source.snapshot()] : await readSource(loading, starting, source);
  let gpu: GpuLink | undefined;
  try {
    const [opened] = await Promise.all([opening, starting]);
    signal?.throwIfAborted();
    prepare?.(engine, parsed);
    gpu = opened && new GpuLink(engine, opened);
    const build = (): Handle => engine.call((native) => native.loadModel(parsed, { ...settings, gpu: gpu?.handle }));
    return new LocalModel({ host, engine, handle: gpu ? await gpu.upload(build) : build(), files: held, gpu });
  } catch (error) {
    gpu?.release();
    throw explainIfTooLarge(error, engine);
  } finally {
    engine.release(parsed);
  }
}

/** Loads a model into an engine on this thread. */
export async function loadHere(
  host: Host,
  given: ModelSource | Graph,
  givenOptions: LoadOptions = {},
  prepare?: Prepare,
): Promise<LocalModel> {
  const [source, options] = plainSource(host, given, givenOptions);
  return withCache(host, options, async (cache) => {
    const held = options.deferred ? new HeldFiles() : undefined;
    try {
      const model = await buildModel({ host, options, cache, held }, source, prepare);
      held?.add(...(cache?.takeFiles() ?? []));
      return model;
    } finally {
      held?.closeIfUnused();
    }
  });
}
