import { checkDims, checkFlag, checkInteger, checkNames, checkSignal } from '../base/options.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { awaitPool, getEngine, getGpuEngine, growPool } from '../engine/engines.js';
import type { Host } from '../engine/host.js';
import type { Handle } from '../engine/native.js';
import { GpuLink } from '../gpu/link.js';
import { type OpenedGpu, openGpu } from '../gpu/open.js';
import { withCache } from '../io/cache/load-cache.js';
import { HeldFiles } from '../io/files/held.js';
import { plainSource } from '../io/files/locate.js';
import { Graph } from './graph/graph.js';
import { LocalModel } from './local.js';
import { changesWeights, explainIfTooLarge, type Loading, readSource } from './read.js';

const MOST_DEFAULT_THREADS = 8;

export function defaultThreads(host: Host): number {
  return Math.min(host.cores(), MOST_DEFAULT_THREADS);
}

export function defaultSeed(): number {
  return Math.floor(Math.random() * 2 ** 52);
}

/** Gets a model after it has been read, and before it is optimised. */
export type Prepare = (engine: Engine, model: Handle) => void;

interface Building extends Loading {
  opened?: OpenedGpu;
}

async function buildModel(loading: Building, source: ModelSource | Graph, prepare?: Prepare): Promise<LocalModel> {
  const { host, options, held, opened } = loading;
  const { signal, keep = [], dims = {}, optimize = true, binary } = options;
  const { threads = defaultThreads(host), seed = defaultSeed() } = options;
  const settings = {
    threads: checkInteger(threads, 'threads', 1),
    seed: checkInteger(seed, 'seed', 0),
    optimize: checkFlag(optimize, 'optimize'),
    deferred: options.deferred === true,
    asOnnxRuntime: options.asOnnxRuntime === true,
    keep: checkNames(keep, 'keep'),
    dims: checkDims(dims),
  };
  checkSignal(signal);

  // The engine and its threads start while the file downloads.
  const getting =
    source instanceof Graph ? Promise.resolve(source.engine) : opened ? getGpuEngine(host) : getEngine(host, binary);
  const starting = getting.then(async (engine) => {
    settings.threads = growPool(engine, settings.threads);
    await awaitPool(host, engine, settings.threads);
    return engine;
  });
  starting.catch(() => {});
  const [engine, parsed] =
    source instanceof Graph ? [source.engine, source.snapshot()] : await readSource(loading, starting, source);
  let gpu: GpuLink | undefined;
  try {
    await starting;
    signal?.throwIfAborted();
    prepare?.(engine, parsed);
    gpu = opened && new GpuLink(engine, opened);
    const build = (): Handle => engine.call((native) => native.loadModel(parsed, { ...settings, gpu: gpu?.handle }));
    return new LocalModel({
      host,
      engine,
      handle: gpu ? await gpu.upload(build) : build(),
      files: settings.deferred ? held : undefined,
      gpu,
    });
  } catch (error) {
    gpu?.release();
    throw explainIfTooLarge(error, engine);
  } finally {
    engine.release(parsed);
  }
}

/** Otherwise the graph must go to another engine, or through the reader. */
function loadsInPlace({ engine }: Graph, options: LoadOptions): boolean {
  const { binary, device = 'cpu' } = options;
  return (
    device === 'cpu' &&
    !changesWeights(options) &&
    engine.binary !== 'webgpu' &&
    (binary ?? engine.binary) === engine.binary
  );
}

/** Loads a model into an engine on this thread. */
export async function loadHere(
  host: Host,
  given: ModelSource | Graph,
  givenOptions: LoadOptions = {},
  prepare?: Prepare,
): Promise<LocalModel> {
  const [source, options] = plainSource(host, given, givenOptions);
  const { device = 'cpu' } = options;
  if (source instanceof Graph && !loadsInPlace(source, options)) {
    return loadHere(host, await source.save(), options, prepare);
  }
  // A missing GPU is reported before any download.
  const opened = device === 'cpu' ? undefined : await openGpu(host, device);
  return withCache(host, options, async (cache) => {
    const held = options.deferred || opened ? new HeldFiles() : undefined;
    try {
      const model = await buildModel(
        { host, options, cache, held, opened, isForGpu: opened !== undefined },
        source,
        prepare,
      );
      held?.add(...(cache?.takeFiles() ?? []));
      return model;
    } finally {
      held?.closeIfUnused();
    }
  });
}
