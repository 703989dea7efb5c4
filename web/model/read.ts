// Reads a model's file and its external data into an engine.

import { classOf, WeftError, wrapError } from '../base/error.js';
import { externalFiles } from '../base/options.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import type { Host } from '../engine/host.js';
import type { ExternalData, Handle } from '../engine/records.js';
import type { LoadCache } from '../io/cache/load-cache.js';
import type { ModelFile } from '../io/files/file.js';
import { accessOf } from '../io/files/headers.js';
import type { HeldFiles } from '../io/files/held.js';
import { withUtf8Json } from '../io/files/json.js';
import { RemoteFiles } from '../io/files/remote-files.js';
import { Refusal } from '../io/files/request.js';
import { openSource } from '../io/files/source.js';
import { shownUrl } from '../io/files/urls.js';

// How often a model is read whose files keep changing on the server.
const MOST_READINGS = 3;

/** What the steps of one load share. With `held`, the load is deferred, and its files go there to stay open. */
export interface Loading {
  host: Host;
  options: LoadOptions;
  cache?: LoadCache;
  held?: HeldFiles;
}

interface Reading extends Loading {
  remote: RemoteFiles;
}

/** The engine's own error has only the size of the one weight that did not fit. */
export function explainIfTooLarge(error: unknown, { mostHeapBytes }: Engine): unknown {
  if (!(error instanceof WeftError && error.code === 'out-of-memory')) return error;
  return new WeftError(
    error.code,
    `${error.message}. The models of one engine share a heap with a limit of ${mostHeapBytes / 2 ** 30} GiB: dispose of other models, load a file with int8 or int4 weights, or split the model into stages with weftnn/pipeline`,
    { node: error.node },
  );
}

function finishWith({ held }: Reading, file: ModelFile): void {
  if (held) held.add(file);
  else file.close?.();
}

/** The first of these places that has the file. If none has, the error is that of the first. */
async function openFirst(places: string[], open: (place: string) => Promise<ModelFile>): Promise<ModelFile> {
  let refusal: Refusal | undefined;
  for (const place of places) {
    try {
      return await open(place);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

async function openPart({ host, options, remote }: Reading, model: ModelFile, location: string): Promise<ModelFile> {
  const open = (source: ModelSource): Promise<ModelFile> =>
    openSource(host, source, options, (url) => remote.openPart(url, model));
  const plain = (name: string): string => name.replace(/^(\.\/)+/, '');
  const given = externalFiles(options).find(([name]) => plain(name) === plain(location))?.[1];
  if (given !== undefined && given !== null) return open(given);
  const advice = `the model keeps weights in "${location}": give that file in the option externalData`;
  if (!model.siblings) throw new WeftError('io', advice);
  try {
    return await openFirst(model.siblings(location), open);
  } catch (error) {
    options.signal?.throwIfAborted();
    if (!(error instanceof WeftError && error.code === 'io')) throw error;
    throw new WeftError('io', `${error.message}; ${advice} if it is not beside the model`, { cause: error.cause });
  }
}

/** `files` has the model's own at "", and gets those that deferred weights are in. */
async function readExternalData(
  reading: Reading,
  engine: Engine,
  files: Map<string, ModelFile>,
  wanted: ExternalData[],
): Promise<void> {
  const byLocation = new Map<string, ExternalData[]>();
  for (const data of wanted) {
    if (!byLocation.get(data.location)?.push(data)) byLocation.set(data.location, [data]);
  }
  // Every file but the last may have to be downloaded twice, to prove that it did not change meanwhile.
  const bytesIn = (ranges: ExternalData[]): number => ranges.reduce((sum, { length }) => sum + length, 0);
  const largestLast = [...byLocation].sort(([, a], [, b]) => bytesIn(a) - bytesIn(b));
  for (const [location, ranges] of largestLast) {
    const file = await openPart(reading, files.get('') as ModelFile, location);
    if (reading.held) files.set(location, file);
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
    await readExternalData(
      reading,
      engine,
      files,
      engine.call((native) => native.externalData(open)),
    );
    reading.options.signal?.throwIfAborted();
    return engine.call((native) => native.finishFile(open));
  } catch (error) {
    throw readError ? wrapError('io', 'cannot read the model', readError) : explainIfTooLarge(error, engine);
  } finally {
    engine.release(open);
  }
}

async function readOnce(reading: Reading, starting: Promise<Engine>, source: ModelSource): Promise<[Engine, Handle]> {
  const { host, options, remote } = reading;
  const file = await openSource(host, source, options, (url) => remote.openModel(url));
  try {
    const engine = await starting;
    return [engine, await readModel(reading, engine, withUtf8Json(file))];
  } finally {
    finishWith(reading, file);
  }
}

/** Reads all again if a server replaces one file while the next downloads, since they would be of two versions. */
export async function readSource(
  loading: Loading,
  starting: Promise<Engine>,
  source: ModelSource,
): Promise<[Engine, Handle]> {
  const options = { ...loading.options, access: accessOf(loading.host, source, loading.options) };
  for (let readings = 1; ; readings++) {
    const remote = new RemoteFiles(options, loading.cache);
    const [engine, model] = await readOnce({ ...loading, options, remote }, starting, source);
    const replaced = await remote.findReplaced().catch((error) => {
      engine.release(model);
      throw error;
    });
    if (replaced === undefined) return [engine, model];
    engine.release(model);
    // A Response can be read only once.
    const sources = [source, ...externalFiles(options).map(([, part]) => part)];
    if (readings === MOST_READINGS || sources.some((given) => classOf(given) === 'Response')) {
      throw new WeftError(
        'io',
        `${shownUrl(replaced)} changed while the rest of the model was downloading: load it again`,
      );
    }
  }
}
