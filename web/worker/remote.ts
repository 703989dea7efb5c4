// Models and streams whose engine is in the worker.

import { WeftError } from '../base/error.js';
import { copyFeeds } from '../base/feeds.js';
import { link } from '../base/link.js';
import { checkList, checkRecord } from '../base/options.js';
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
import type { Host } from '../engine/host.js';
import type { CostUnit, Description, StageRequest } from '../engine/records.js';
import type { ModelBackend, Runnable, StreamBackend } from '../model/backend.js';
import type { Graph } from '../model/graph/graph.js';
import { loadHere } from '../model/load.js';
import type { RunSettings } from '../model/runner.js';
import { send } from '../model/save.js';
import { type Listener, verboseListener } from '../model/watch.js';
import type { Connection } from './connection.js';
import { copyOptions } from './copies.js';
import { interrupt, makeCell } from './interrupt.js';
import type { RunLink, SaveEvent } from './protocol.js';
import { loadRemotely } from './remote-load.js';
import { RemoteObject } from './remote-object.js';

class Remote extends RemoteObject implements Runnable {
  /** A stream's model. */
  readonly model: Remote | undefined;
  // Asked for only when a run has a signal, since it keeps the engine's memory until this thread collects it.
  #abortFlag: Promise<Int32Array | undefined> | undefined;

  constructor(connection: Connection, id: number, model?: Remote) {
    super(connection, id, model ? 'stream' : 'model', model);
    this.model = model;
  }

  async run(feeds: Feeds, settings: RunSettings): Promise<Results<Value>> {
    const { signal, verbose, listener: given, ...options } = checkRecord(settings, 'options');
    if (options.resident?.length) {
      throw new WeftError('unsupported', 'resident needs the engine on this thread: load with { worker: false }');
    }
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
          if (stopped || !this.model) reject(stop.reason);
        });
        result.then(resolve, (error) => reject(stop.aborted ? stop.reason : error));
      });
    } finally {
      unlink();
    }
  }

  #flag(): Promise<Int32Array | undefined> {
    const owner = this.model ?? this;
    owner.#abortFlag ??= this.call<Int32Array | undefined>('abortFlag', []).result.catch(() => undefined);
    return owner.#abortFlag;
  }

  override async dispose(): Promise<void> {
    await super.dispose();
    this.#abortFlag = undefined;
  }
}

class RemoteStream extends Remote implements StreamBackend {
  async reset(): Promise<void> {
    await this.call('reset', []).result;
  }

  async state(): Promise<Results<Value>> {
    return this.call<Results<Value>>('state', []).result;
  }

  async truncate(length: number): Promise<void> {
    await this.call('truncate', [length]).result;
  }

  async fork(): Promise<StreamBackend> {
    const { id, result } = this.call('fork', []);
    await result;
    return new RemoteStream(this.connection, id, this.model);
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
    const { to, calibration, onProgress, onNarrowed, ...others } = checkRecord(options, 'options');
    const inPieces = typeof (to as WritableStream | undefined)?.getWriter === 'function';
    const samples = calibration && checkList(calibration, 'calibration');
    const sent = {
      ...copyOptions(inPieces ? others : { ...others, to }),
      calibration: samples?.map((feeds, i) => copyFeeds(feeds, `calibration[${i}]`, 'input')),
    };
    const pieces: Uint8Array[] = [];
    const { stop, onEvent } = link(undefined, ({ piece, progress, narrowed }: SaveEvent) => {
      if (piece) pieces.push(piece);
      if (progress) onProgress?.(progress);
      if (narrowed) onNarrowed?.(narrowed);
    });
    const bytes = await this.call<Uint8Array | undefined>('save', [sent, inPieces], { onEvent }).result;
    stop.throwIfAborted();
    if (!inPieces) return bytes;
    await send(pieces, to as WritableStream<Uint8Array>);
    return undefined;
  }
}

/** `connect` gives a connection with a user for the model. */
export function loadInWorker(
  host: Host,
  connect: () => Connection,
  source: ModelSource | Graph,
  options: LoadOptions,
): Promise<RemoteModel> {
  const wrap = (connection: Connection, id: number, description: Description): RemoteModel =>
    new RemoteModel(host, connection, id, description);
  return loadRemotely(host, { method: 'load', connect, wrap }, source, options);
}
