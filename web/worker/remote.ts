// Models and streams whose engine is in the worker.

import { WeftError } from '../base/error.js';
import { copyFeeds } from '../base/feeds.js';
import { checkRecord, checkSignal, externalFiles } from '../base/options.js';
import { abortable } from '../base/queue.js';
import type { Value } from '../base/tensor.js';
import type {
  Feeds,
  LoadOptions,
  ModelSource,
  PlanOptions,
  PlanStep,
  Results,
  SaveOptions,
  StreamOptions,
} from '../base/types.js';
import { BINARIES } from '../engine/engines.js';
import { configuredWorkerUrl, type Host, wasmLocation } from '../engine/host.js';
import type { CostUnit, Description, StageRequest } from '../engine/records.js';
import { accessOf } from '../io/files/headers.js';
import type { ModelBackend, Runnable, StreamBackend } from '../model/backend.js';
import { Graph } from '../model/graph/graph.js';
import { loadHere } from '../model/load.js';
import type { RunSettings } from '../model/runner.js';
import { send } from '../model/save.js';
import { type Listener, verboseListener } from '../model/watch.js';
import type { CallOptions, Connection } from './connection.js';
import { copyOptions, copySource } from './copies.js';
import { interrupt, makeCell } from './interrupt.js';
import type { LoadRequest, RunLink, SentSource } from './protocol.js';
import type { Method } from './serve.js';

/** `stop` aborts with the caller's signal, or with what its callback throws, after which the callback is not called. */
function link<T>(
  signal?: AbortSignal,
  callback?: (event: T) => void,
): { stop: AbortSignal; onEvent(event: T): void; unlink(): void } {
  checkSignal(signal);
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal?.reason);
  signal?.addEventListener('abort', abort);
  return {
    stop: controller.signal,
    onEvent(event) {
      try {
        if (!controller.signal.aborted) callback?.(event);
      } catch (error) {
        controller.abort(error);
      }
    },
    unlink: () => signal?.removeEventListener('abort', abort),
  };
}

class Remote implements Runnable {
  readonly connection: Connection;
  readonly #id: number;
  /** A stream's model. */
  readonly #model: Remote | undefined;
  #disposal: Promise<void> | undefined;
  // Asked for only when a run has a signal, since it keeps the engine's memory until this thread collects it.
  #abortFlag: Promise<Int32Array | undefined> | undefined;

  constructor(connection: Connection, id: number, model?: Remote) {
    this.connection = connection;
    this.#id = id;
    this.#model = model;
  }

  get #ending(): Promise<void> | undefined {
    return this.#disposal ?? (this.#model ? this.#model.#disposal : undefined);
  }

  call<T>(method: Method, args: unknown[], options?: CallOptions): { id: number; result: Promise<T> } {
    if (this.#ending) throw new WeftError('disposed', `the ${this.#model ? 'stream' : 'model'} was disposed`);
    return this.connection.call<T>(method, args, { ...options, target: this.#id });
  }

  async run(feeds: Feeds, settings: RunSettings): Promise<Results<Value>> {
    const { signal, verbose, listener: given, ...options } = checkRecord(settings, 'options');
    const listener = verbose ? verboseListener(verbose) : given;
    const args = [copyFeeds(feeds, 'feeds', 'input'), copyOptions(options)];
    if (!signal && !listener) return this.call<Results<Value>>('run', [...args, {}]).result;

    const { stop, onEvent, unlink } = link(signal, listener && ((call: Parameters<Listener>) => listener(...call)));
    try {
      const cell = makeCell();
      const flag = cell && this.#flag();
      const runLink: RunLink = { watched: Boolean(listener), cell };
      const { id, result } = this.call<Results<Value>>('run', [...args, runLink], { abortable: true, onEvent });
      return await new Promise((resolve, reject) => {
        stop.addEventListener('abort', () => {
          const stopped = cell && flag && interrupt(cell, flag);
          this.connection.abort(id);
          // A stream's run that ends all the same has changed the state, so its caller must get the results.
          if (stopped || !this.#model) reject(stop.reason);
        });
        result.then(resolve, (error) => reject(stop.aborted ? stop.reason : error));
      });
    } finally {
      unlink();
    }
  }

  #flag(): Promise<Int32Array | undefined> {
    const owner = this.#model ?? this;
    owner.#abortFlag ??= this.call<Int32Array | undefined>('abortFlag', []).result.catch(() => undefined);
    return owner.#abortFlag;
  }

  dispose(): Promise<void> {
    this.#disposal = this.#ending ?? this.#free();
    return this.#disposal;
  }

  async #free(): Promise<void> {
    // A worker that died holds nothing.
    await this.call('dispose', []).result.catch(() => {});
    this.#abortFlag = undefined;
    if (!this.#model) await this.connection.release();
  }
}

class RemoteStream extends Remote implements StreamBackend {
  async reset(): Promise<void> {
    await this.call('reset', []).result;
  }
}

export class RemoteModel extends Remote implements ModelBackend {
  readonly description: Description;
  readonly #host: Host;

  constructor(host: Host, connection: Connection, id: number, description: Description) {
    super(connection, id);
    this.#host = host;
    this.description = description;
  }

  runSync(): never {
    throw new WeftError(
      'unsupported',
      'runSync needs the engine on this thread: use run, or load with { worker: false }',
    );
  }

  async settledBytes(): Promise<number> {
    return this.call<number>('settledBytes', []).result;
  }

  // A graph's methods are synchronous, so it must be in an engine on this thread.
  async graph(): Promise<Graph> {
    const copy = await loadHere(this.#host, (await this.save({})) as Uint8Array, { optimize: false, threads: 1 });
    return copy.graph().finally(() => copy.dispose());
  }

  async plan(options: PlanOptions): Promise<PlanStep[]> {
    return this.call<PlanStep[]>('plan', [copyOptions(checkRecord(options, 'options'))]).result;
  }

  async stream(options: StreamOptions): Promise<StreamBackend> {
    const { carry, initial = {} } = checkRecord(options, 'options');
    const { id, result } = this.call('stream', [
      { ...copyOptions({ carry }), initial: copyFeeds(initial, 'initial', 'initial') },
    ]);
    await result;
    return new RemoteStream(this.connection, id, this);
  }

  async costUnits(): Promise<CostUnit[]> {
    return this.call<CostUnit[]>('costUnits', []).result;
  }

  async stage(request: StageRequest): Promise<RemoteModel> {
    const { id, result } = this.call<Description>('stage', [request]);
    const connection = this.connection.retain();
    try {
      return new RemoteModel(this.#host, connection, id, await result);
    } catch (error) {
      await connection.release();
      throw error;
    }
  }

  async save(options: SaveOptions): Promise<Uint8Array | undefined> {
    const { to, ...others } = checkRecord(options, 'options');
    if (typeof (to as WritableStream | undefined)?.getWriter !== 'function') {
      return this.call<Uint8Array | undefined>('save', [copyOptions(options), false]).result;
    }
    const pieces: Uint8Array[] = [];
    await this.call('save', [copyOptions(others), true], { onEvent: (piece: Uint8Array) => pieces.push(piece) }).result;
    await send(pieces, to as WritableStream<Uint8Array>);
    return undefined;
  }
}

async function loadRequest(host: Host, source: ModelSource, options: LoadOptions): Promise<LoadRequest> {
  const { signal: _signal, externalData: _externalData, headers: _headers, ...others } = options;
  // Only this thread knows where a Response came from.
  const access = accessOf(host, source, options);
  const sent = await copySource(host, source, options);
  const externalData = new Map<string, SentSource>();
  for (const [location, file] of externalFiles(options))
    externalData.set(location, await copySource(host, file, options));
  const wasmUrls = BINARIES.map((binary) => [`${binary}.wasm`, host.resolveUrl(wasmLocation(binary))]);
  return {
    source: sent,
    externalData,
    options: { ...copyOptions(others), access },
    wantsProgress: options.onProgress !== undefined,
    wasmUrls: Object.fromEntries(wasmUrls),
    workerUrl: configuredWorkerUrl(host),
  };
}

/** `connect` gives a connection with a user for the model. */
export async function loadInWorker(
  host: Host,
  connect: () => Connection,
  source: ModelSource | Graph,
  options: LoadOptions,
): Promise<RemoteModel> {
  checkSignal(options.signal);
  const connection = connect();
  const { stop, onEvent, unlink } = link(options.signal, options.onProgress);
  const loading = (async () => {
    try {
      const request = await loadRequest(host, source instanceof Graph ? await source.save() : source, options);
      stop.throwIfAborted();
      const { id, result } = connection.call<Description>('load', [request], { abortable: true, onEvent });
      stop.addEventListener('abort', () => connection.abort(id));
      return new RemoteModel(host, connection, id, await result);
    } catch (error) {
      await connection.release();
      throw error;
    }
  })();
  try {
    return await abortable(loading, stop);
  } catch (error) {
    // The worker may have heard too late.
    loading.then((model) => model.dispose()).catch(() => {});
    throw error;
  } finally {
    unlink();
  }
}
