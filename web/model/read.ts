// Reads a model's files into an engine.

import { classOf, WeftError, wrapError } from '../base/error.js';
import { externalFiles } from '../base/options.js';
import type { AdapterFiles, LoadOptions, ModelSource } from '../base/types.js';
import { Callback } from '../engine/callback.js';
import type { Engine } from '../engine/engine.js';
import type { Host } from '../engine/host.js';
import type { ExternalData, Handle } from '../engine/records.js';
import { pushValue } from '../engine/values.js';
import type { LoadCache } from '../io/cache/load-cache.js';
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, readAdapter } from '../io/files/adapter-files.js';
import type { ModelFile } from '../io/files/file.js';
import { accessOf } from '../io/files/headers.js';
import type { HeldFiles } from '../io/files/held.js';
import { withUtf8Json } from '../io/files/json.js';
import { type Candidate, CHECKPOINT_FILE, candidatesFor } from '../io/files/locate.js';
import { RemoteFiles } from '../io/files/remote-files.js';
import { Refusal } from '../io/files/request.js';
import { openSource } from '../io/files/source.js';
import { shownUrl } from '../io/files/urls.js';
import { narrowingOnLoad } from './narrowing.js';
import { Parts, TOKENIZER_FILE } from './parts.js';

// How often a model is read whose files keep changing on the server.
const MOST_READINGS = 3;

/** What the steps of one load share. With `held`, weights may stay in the files, which go there to stay open. */
export interface Loading {
  host: Host;
  options: LoadOptions;
  cache?: LoadCache;
  held?: HeldFiles;
  /** The weights then go from those files to the GPU, before the load ends. */
  isForGpu?: boolean;
  adapter?: AdapterFiles;
}

/** Whether the options change a model as it is read, so that a Graph must go through a file. */
export const changesWeights = ({ weights, weightTypes, adapter }: LoadOptions): boolean =>
  (weights ?? weightTypes ?? adapter) !== undefined;

/** The engine's own error has only the size of the one weight that did not fit. */
export function explainIfTooLarge(error: unknown, { mostHeapBytes }: Engine): unknown {
  if (!(error instanceof WeftError && error.code === 'out-of-memory')) return error;
  return new WeftError(
    error.code,
    `${error.message}. The models of one engine share a heap with a limit of ${mostHeapBytes / 2 ** 30} GiB: dispose of other models, load a file with int8 or int4 weights, or split the model into stages with weftnn/pipeline`,
    { node: error.node },
  );
}

function finishWith({ held }: Loading, file: ModelFile): void {
  if (held) held.add(file);
  else file.close?.();
}

/** Parses one model, with its other files, into one that is not yet optimised. */
class Reading {
  readonly #loading: Loading;
  readonly #engine: Engine;
  readonly #parts: Parts;
  /** Those that the engine may read from, by location. The model's own is at "". */
  readonly #files: Map<string, ModelFile>;

  constructor(loading: Loading, engine: Engine, remote: RemoteFiles, file: ModelFile) {
    this.#loading = loading;
    this.#engine = engine;
    this.#parts = new Parts(loading.host, loading.options, remote, file);
    this.#files = new Map([['', file]]);
  }

  #use(location: string, file: ModelFile, read: () => void): void {
    this.#files.set(location, location.endsWith('.json') ? withUtf8Json(file) : file);
    try {
      read();
    } finally {
      if (!this.#loading.held) this.#files.delete(location);
      finishWith(this.#loading, file);
    }
  }

  async #readExternalData(wanted: ExternalData[]): Promise<void> {
    const byLocation = new Map<string, ExternalData[]>();
    for (const data of wanted) {
      if (!byLocation.get(data.location)?.push(data)) byLocation.set(data.location, [data]);
    }
    // Every file but the last may have to be downloaded twice, to prove that it did not change meanwhile.
    const bytesIn = (ranges: ExternalData[]): number => ranges.reduce((sum, { length }) => sum + length, 0);
    const largestLast = [...byLocation].sort(([, a], [, b]) => bytesIn(a) - bytesIn(b));
    for (const [location, ranges] of largestLast) {
      const file = await this.#parts.open(location);
      this.#use(location, file, () => {
        for (const { offset, address, length } of ranges) {
          if (offset + length > file.size) {
            throw new WeftError(
              'invalid-model',
              `"${location}" is truncated: it has ${file.size} bytes, and the model needs ${offset + length}`,
            );
          }
          if (address !== 0) file.read(offset, this.#engine.bytes(address, length));
        }
      });
    }
  }

  async #readParts(open: Handle): Promise<void> {
    for (;;) {
      this.#loading.options.signal?.throwIfAborted();
      const part = this.#engine.call((native) => native.nextPart(open));
      if (!part) return;
      const { location, isOptional } = part;
      const file = await (isOptional ? this.#parts.openIfPresent(location) : this.#parts.open(location));
      const read = (): void => this.#engine.call((native) => native.readPart(open, this.#files.get(location)?.size));
      if (file) this.#use(location, file, read);
      else read();
    }
  }

  /** These come before the weights, so that a missing tokenizer is known before a long download. */
  async #readCompanions(open: Handle, candidate: Candidate): Promise<Map<string, string>> {
    const { needsTokenizer } = this.#loading.options;
    const isCheckpoint = candidate.name === CHECKPOINT_FILE;
    const isWanted = isCheckpoint || candidate.isInFolder || needsTokenizer;
    if (!isWanted || !this.#engine.call((native) => native.hasCompanions(open))) return new Map();
    const companions = await this.#parts.companions(candidate);
    if (isCheckpoint && needsTokenizer && companions.size === 0) {
      throw new WeftError('io', `the checkpoint has no ${TOKENIZER_FILE} beside its ${CHECKPOINT_FILE}`);
    }
    return companions;
  }

  #applyAdapter(model: Handle, files: AdapterFiles): void {
    this.#engine.call((native) => {
      for (const data of [files[ADAPTER_CONFIG], files[ADAPTER_WEIGHTS]]) {
        pushValue(this.#engine, { dtype: 'uint8', shape: [data.length], data }, 'the adapter');
      }
      native.applyAdapter(model, this.#loading.options.mergesAdapter === true);
    });
  }

  async run(candidate: Candidate): Promise<Handle> {
    const engine = this.#engine;
    const files = this.#files;
    const reading = new Callback((location: string, offset: number, address: number, length: number) =>
      (files.get(location) as ModelFile).read(offset, engine.bytes(address, length)),
    );
    const { options, adapter, isForGpu = false } = this.#loading;
    const { size } = files.get('') as ModelFile;
    const settings = {
      name: candidate.name,
      size,
      defers: options.deferred === true,
      isForGpu,
      narrowing: narrowingOnLoad(options),
    };
    let open: Handle = 0;
    let model: Handle = 0;
    try {
      open = engine.call((native) => native.openFile(reading.call, settings));
      const companions = await this.#readCompanions(open, candidate);
      await this.#readExternalData(engine.call((native) => native.externalData(open)));
      await this.#readParts(open);
      model = engine.call((native) => native.finishFile(open));
      for (const [name, text] of companions) engine.call((native) => native.setProperty(model, name, text));
      if (adapter) this.#applyAdapter(model, adapter);
      return model;
    } catch (error) {
      engine.release(model);
      throw reading.failure
        ? wrapError('io', 'cannot read the model', reading.failure.reason)
        : explainIfTooLarge(error, engine);
    } finally {
      engine.release(open);
    }
  }
}

/** Returns the URL of a file in place of the model if a server replaced that file while the next was downloading. */
async function readOnce(loading: Loading, starting: Promise<Engine>, candidate: Candidate): Promise<Handle | string> {
  const { host, options, cache, held } = loading;
  const remote = new RemoteFiles(host, options, cache);
  let model: Handle = 0;
  try {
    const file = await openSource(host, candidate.source, options, (url) => remote.openModel(url));
    try {
      model = await new Reading(loading, await starting, remote, withUtf8Json(file)).run(candidate);
    } finally {
      finishWith(loading, file);
    }
    const replaced = await remote.findReplaced();
    if (replaced !== undefined) (await starting).release(model);
    return replaced ?? model;
  } catch (error) {
    if (model !== 0) (await starting).release(model);
    throw error;
  } finally {
    for (const file of remote.takeDownloads()) held ? held.add(file) : file.close?.();
  }
}

/** Reads all again after a file was replaced, since the files would be of two versions. */
async function readOneVersion(loading: Loading, starting: Promise<Engine>, candidate: Candidate): Promise<Handle> {
  for (let readings = 1; ; readings++) {
    const result = await readOnce(loading, starting, candidate);
    if (typeof result !== 'string') return result;
    // A Response can be read only once.
    const sources = [candidate.source, ...externalFiles(loading.options).map(([, part]) => part)];
    if (readings === MOST_READINGS || sources.some((given) => classOf(given) === 'Response')) {
      throw new WeftError(
        'io',
        `${shownUrl(result)} changed while the rest of the model was downloading: load it again`,
      );
    }
  }
}

/** Offline, the search would not get past the first file that has no copy. */
async function cachedFirst(candidates: Candidate[], cache?: LoadCache): Promise<Candidate[]> {
  if (candidates.length === 1 || !cache) return candidates;
  const isCached = await Promise.all(candidates.map(({ source }) => cache.has(String(source))));
  return [...candidates.filter((_, i) => isCached[i]), ...candidates.filter((_, i) => !isCached[i])];
}

/** `source` has been through `plainSource`. */
export async function readSource(
  given: Loading,
  starting: Promise<Engine>,
  source: ModelSource,
): Promise<[Engine, Handle]> {
  const { host, options, cache } = given;
  // A mistake in these is reported before any download.
  narrowingOnLoad(options);
  const loading = { ...given, options: { ...options, access: accessOf(host, source, options) } };
  if (options.adapter !== undefined) loading.adapter = await readAdapter(host, options.adapter, loading.options);
  const candidates = candidatesFor(host, source, options);
  const failures = new Map<Candidate, unknown>();
  for (const candidate of await cachedFirst(candidates, cache)) {
    try {
      const model = await readOneVersion(loading, starting, candidate);
      return [await starting, model];
    } catch (error) {
      // A checkpoint that cannot be read may have an ONNX export beside it.
      const isUnsupported = candidate.name === CHECKPOINT_FILE && (error as WeftError)?.code === 'unsupported';
      if (!(error instanceof Refusal) && !isUnsupported) throw error;
      failures.set(candidate, error);
    }
  }
  const telling = candidates.find(({ isInFolder, name }) => !isInFolder || name === CHECKPOINT_FILE) ?? candidates[0];
  throw [...failures.values()].find((error) => !(error instanceof Refusal)) ?? failures.get(telling);
}
