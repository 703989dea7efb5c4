import { type LoadCache, withCache } from './cache/load-cache.js';
import { classOf, WeftError, wrapError } from './error.js';
import type { ModelFile } from './files/file.js';
import { HeldFiles } from './files/held.js';
import { openSource } from './files/source.js';
import { Graph } from './graph/graph.js';
import type { Host } from './hosts/host.js';
import { checkFlag, checkInteger, checkNames, checkRecord, checkSignal } from './options.js';
import type { Engine } from './runtime/engine.js';
import { getEngine, growPool } from './runtime/engines.js';
import { LocalModel } from './runtime/local.js';
import type { Handle } from './runtime/native.js';
import type { LoadOptions, ModelSource } from './types.js';

const MOST_DEFAULT_THREADS = 8;

interface ExternalData {
  location: string;
  offset: number;
  /** Zero for a weight that stays in its file. */
  address: number;
  length: number;
}

export function defaultThreads(host: Host): number {
  return Math.min(host.cores(), MOST_DEFAULT_THREADS);
}

export function defaultSeed(): number {
  return Math.floor(Math.random() * 2 ** 52);
}

export function externalFiles({ externalData = {} }: LoadOptions): [string, ModelSource][] {
  return classOf(externalData) === 'Map'
    ? [...(externalData as Map<string, ModelSource>)]
    : Object.entries(checkRecord(externalData, 'externalData'));
}

function givenFile(options: LoadOptions, location: string): ModelSource | undefined {
  const plain = (name: string): string => name.replace(/^(\.\/)+/, '');
  return externalFiles(options).find(([name]) => plain(name) === plain(location))?.[1];
}

/** What the steps of one load share. With `held`, the load is deferred, and its files go there to stay open. */
interface Reading {
  host: Host;
  options: LoadOptions;
  cache?: LoadCache;
  held?: HeldFiles;
}

function finishWith({ held }: Reading, file: ModelFile): void {
  if (held) held.add(file);
  else file.close?.();
}

/** `files` has the model's own at "", and gets those that deferred weights are in. */
async function readExternalData(
  reading: Reading,
  engine: Engine,
  files: Map<string, ModelFile>,
  wanted: ExternalData[],
): Promise<void> {
  const { host, options, cache, held } = reading;
  const byLocation = new Map<string, ExternalData[]>();
  for (const data of wanted) {
    if (!byLocation.get(data.location)?.push(data)) byLocation.set(data.location, [data]);
  }
  for (const [location, ranges] of byLocation) {
    const source = givenFile(options, location) ?? files.get('')?.sibling?.(location);
    if (source === undefined) {
      throw new WeftError('io', `the model keeps weights in "${location}": give that file in the option externalData`);
    }
    const file = await openSource(host, source, options, cache?.openPart);
    if (held) files.set(location, file);
    try {
      for (const { offset, address, length } of ranges) {
        if (offset + length > file.size) {
          throw new WeftError(
            'invalid-model',
            `"${location}" is truncated: it has ${file.size} bytes, and the model needs ${offset + length}`,
          );
        }
        if (address !== 0) file.read(offset, engine.bytes(address, length));
      }
    } finally {
      finishWith(reading, file);
    }
  }
}

/** Parses the file, with its external data, into a model that is not yet optimised. */
async function readModel(reading: Reading, engine: Engine, file: ModelFile): Promise<Handle> {
  const files = new Map([['', file]]);
  // An exception must not unwind through the engine, so it waits here until the engine has failed in its own way.
  let readError: unknown;
  const read = (location: string, offset: number, address: number, length: number): boolean => {
    try {
      (files.get(location) as ModelFile).read(offset, engine.bytes(address, length));
      return true;
    } catch (error) {
      readError = error;
      return false;
    }
  };
  let open: Handle = 0;
  try {
    open = engine.call((native) => native.openFile(read, file.size, reading.held !== undefined));
    await readExternalData(reading, engine, files, JSON.parse(engine.call((native) => native.externalData(open))));
    reading.options.signal?.throwIfAborted();
    return engine.call((native) => native.finishFile(open));
  } catch (error) {
    throw readError ? wrapError('io', 'cannot read the model', readError) : error;
  } finally {
    engine.release(open);
  }
}

export async function readSource(
  reading: Reading,
  starting: Promise<Engine>,
  source: ModelSource,
): Promise<[Engine, Handle]> {
  const file = await openSource(reading.host, source, reading.options, reading.cache?.openModel);
  try {
    const engine = await starting;
    return [engine, await readModel(reading, engine, file)];
  } finally {
    finishWith(reading, file);
  }
}

async function buildModel(reading: Reading, source: ModelSource | Graph): Promise<LocalModel> {
  const { host, options, held } = reading;
  const { signal, keep = [], dims = {}, optimize = true, binary } = options;
  const { threads = defaultThreads(host), seed = defaultSeed() } = options;
  const settings = {
    threads: checkInteger(threads, 'threads', 1),
    seed: checkInteger(seed, 'seed', 0),
    optimize: checkFlag(optimize, 'optimize'),
    deferred: held !== undefined,
    keep: checkNames(keep, 'keep'),
    dims: Object.entries(checkRecord(dims, 'dims')).map(([name, size]) => [
      name,
      checkInteger(size, `dims.${name}`, 0),
    ]),
  };
  checkSignal(signal);
  if (source instanceof Graph && binary !== undefined && binary !== source.engine.binary) {
    return loadHere(host, await source.save(), options);
  }

  // The engine and its threads start while the file downloads.
  const getting = source instanceof Graph ? Promise.resolve(source.engine) : getEngine(host, binary);
  const starting = getting.then(async (engine) => {
    settings.threads = growPool(engine, settings.threads);
    await host.awaitThreads?.(() => engine.native.threadsRunning() >= settings.threads);
    return engine;
  });
  starting.catch(() => {});
  // A graph is taken as it is now, before anything is awaited.
  const [engine, parsed] =
    source instanceof Graph ? [source.engine, source.snapshot()] : await readSource(reading, starting, source);
  try {
    await starting;
    signal?.throwIfAborted();
    const handle = engine.call((native) => native.loadModel(parsed, JSON.stringify(settings)));
    return new LocalModel({ host, engine, handle, files: held });
  } finally {
    engine.release(parsed);
  }
}

/** Loads a model into an engine on this thread. */
export function loadHere(host: Host, source: ModelSource | Graph, options: LoadOptions = {}): Promise<LocalModel> {
  return withCache(host, options, async (cache) => {
    const held = options.deferred ? new HeldFiles() : undefined;
    try {
      const model = await buildModel({ host, options, cache, held }, source);
      held?.add(...(cache?.takeFiles() ?? []));
      return model;
    } finally {
      held?.closeIfUnused();
    }
  });
}
