import type { NumericArray } from '../base/dtypes.js';
import { describe, invalid, WeftError } from '../base/error.js';
import { checkInteger, checkNames, checkRecord, checkSignal } from '../base/options.js';
import type { Queue } from '../base/queue.js';
import { isOnGpu, type Value } from '../base/tensor.js';
import type { Feeds, Results, RunOptions, ValueInfo } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { growPool } from '../engine/engines.js';
import type { Host } from '../engine/host.js';
import type { Handle } from '../engine/native.js';
import { popValue, pushValue } from '../engine/values.js';
import type { GpuLink } from '../gpu/link.js';
import type { HeldFiles } from '../io/files/held.js';
import { type Listener, verboseListener, Watch } from './watch.js';

// How long an abortable run, or in Node a series of runs, keeps the thread before it lets events through.
const SLICE_MS = 10;
const MOST_REQUESTS = 32;

/** What a model and its streams share. */
export interface Session {
  host: Host;
  engine: Engine;
  handle: Handle;
  inputs: ReadonlyMap<string, ValueInfo>;
  queue: Queue;
  files?: HeldFiles;
  /** @internal */
  gpu?: GpuLink;
  /** Whether the model is, as opposed to one of its streams. */
  isDisposed?: boolean;
}

/** Run options, and those that only the model's own methods set. */
export interface RunSettings extends RunOptions {
  partial?: boolean;
  listener?: Listener;
  /** In Node, instead of SLICE_MS: with 0, every run starts from the event loop. */
  yieldAfterMs?: number;
  /** In a worker, where aborts come from another thread: wraps each slice of the run. */
  guard?(slice: () => Results<Value> | undefined): Results<Value> | undefined;
}

interface Request {
  handle: Handle;
  feeds: readonly string[];
  /** How errors name each feed. */
  labels: string[];
  /** Neither outputs nor `partial` were given. */
  usual: boolean;
  outputs: string[];
}

interface Started {
  run: Handle;
  request: Request;
  watch?: Watch;
  earlyCopies: NumericArray[];
}

/** Runs a model, or one of its streams. It owns the handles of its requests, and of its stream or else its session. */
export class Runner {
  readonly session: Session;
  readonly #stream: Handle;
  readonly #requests = new Map<string, Request>();
  #last: Request | undefined;
  #disposed = false;

  constructor(session: Session, stream: Handle = 0) {
    this.session = session;
    this.#stream = stream;
  }

  checkAlive(): void {
    if (this.#disposed) throw new WeftError('disposed', `the ${this.#stream ? 'stream' : 'model'} was disposed`);
  }

  request(feeds: readonly string[], { outputs, partial = false }: RunSettings): Request {
    this.checkAlive();
    const usual = outputs === undefined && !partial;
    const last = this.#last;
    if (
      usual &&
      last?.usual &&
      last.feeds.length === feeds.length &&
      last.feeds.every((name, i) => name === feeds[i])
    ) {
      return last;
    }
    const key = JSON.stringify([feeds, outputs === undefined ? null : checkNames(outputs, 'outputs'), partial]);
    let request = this.#requests.get(key);
    if (!request) {
      const { engine, handle: session } = this.session;
      const handle = engine.call((native) => native.makeRequest(session, this.#stream, { feeds, outputs, partial }));
      const names = engine.describeNew(handle, (native) => native.requestOutputs(handle, this.#stream));
      request = { handle, feeds, labels: feeds.map((name) => `input "${name}"`), usual, outputs: names };
      if (this.#requests.size === MOST_REQUESTS) this.#releaseRequests();
      this.#requests.set(key, request);
    }
    this.#last = request;
    return request;
  }

  #checkResident(names: readonly string[], { outputs }: Request): void {
    for (const name of checkNames(names, 'resident')) {
      if (!this.session.gpu) throw invalid('resident needs a model that runs on the GPU');
      if (!outputs.includes(name))
        throw invalid(`resident has ${describe(name)}, which is not among the run's outputs`);
    }
  }

  /** `label` is how errors name it. */
  pushFeed(name: string, feed: Feeds[string], label: string): void {
    const { engine, inputs, gpu } = this.session;
    if (gpu && isOnGpu(feed)) gpu.push(feed, label);
    else pushValue(engine, feed, label, inputs.get(name));
  }

  /** Copies the feeds into the engine, after which the caller may reuse them, and calls `begin`. */
  #withFeeds<T>(
    feeds: Feeds,
    settings: RunSettings,
    begin: (request: Request, threads: number, watch?: Watch) => T,
  ): T {
    const { engine } = this.session;
    const names = Object.keys(checkRecord(feeds, 'feeds'));
    const request = this.request(names, checkRecord(settings, 'options'));
    checkSignal(settings.signal);
    if (settings.resident !== undefined) this.#checkResident(settings.resident, request);
    const threads = settings.threads === undefined ? 0 : growPool(engine, checkInteger(settings.threads, 'threads', 1));
    const listener = settings.verbose ? verboseListener(settings.verbose) : settings.listener;
    const watch = listener && new Watch(engine, listener);
    try {
      return engine.enter(() => {
        for (let i = 0; i < names.length; i++) this.pushFeed(names[i], feeds[names[i]], request.labels[i]);
        return begin(request, threads, watch);
      });
    } catch (error) {
      throw watch ? watch.blame(error) : error;
    } finally {
      if (watch) engine.release(watch.handle);
    }
  }

  /** Calls `advance`, and gives the results if that says that the run has ended. */
  #compute(request: Request, earlyCopies: NumericArray[], advance: () => boolean): Results<Value> | undefined {
    const { engine } = this.session;
    engine.earlyCopies = earlyCopies;
    const ended = advance();
    engine.earlyCopies = undefined;
    return engine.check(ended) ? this.#popResults(request, earlyCopies) : undefined;
  }

  #popResults({ outputs }: Request, earlyCopies: NumericArray[]): Results<Value> {
    const { engine, gpu } = this.session;
    const results: Results<Value> = {};
    for (let i = 0; i < outputs.length; i++) {
      const name = outputs[i];
      const value = gpu ? gpu.pop() : popValue(engine, earlyCopies[i]);
      if (name !== '__proto__') results[name] = value;
      else Object.defineProperty(results, name, { value, enumerable: true, writable: true, configurable: true });
    }
    return results;
  }

  #start(feeds: Feeds, settings: RunSettings): Started {
    const { engine } = this.session;
    return this.#withFeeds(feeds, settings, (request, threads, watch) => {
      const run = engine.native.startRun(
        request.handle,
        request.feeds.length,
        threads,
        this.#stream,
        watch?.handle ?? 0,
      );
      return { run: engine.check(run), request, watch, earlyCopies: [] };
    });
  }

  /** The results, if the run ends within the budget. A run that ends, or fails, is released. */
  #advance({ run, request, watch, earlyCopies }: Started, budgetMs: number): Results<Value> | undefined {
    const { engine } = this.session;
    try {
      return engine.enter((native) => this.#compute(request, earlyCopies, () => native.advanceRun(run, budgetMs)));
    } catch (error) {
      engine.release(run);
      throw watch ? watch.blame(error) : error;
    }
  }

  runSync(feeds: Feeds, settings: RunSettings): Results<Value> {
    const { engine, queue, gpu } = this.session;
    if (gpu) throw new WeftError('unsupported', 'runSync cannot wait for the GPU: use run');
    queue.catchUp();
    return this.#withFeeds(feeds, settings, (request, threads, watch) => {
      const runAtOnce = (): boolean => {
        engine.native.runAtOnce(request.handle, request.feeds.length, threads, this.#stream, watch?.handle ?? 0);
        return true;
      };
      return this.#compute(request, [], runAtOnce) as Results<Value>;
    });
  }

  /** Lets events through if runs have kept the thread for long enough. */
  async #giveWay(yieldAfterMs: number): Promise<void> {
    const { host } = this.session;
    if (!host.turnHasLasted?.(yieldAfterMs)) return;
    await host.nextTask();
    // Starts the new turn's clock, so that the run about to start counts.
    host.turnHasLasted(yieldAfterMs);
  }

  /** Copies the feeds now, and computes after events have had their turn. */
  #postpone(feeds: Feeds, settings: RunSettings, yieldAfterMs: number): Promise<Results<Value>> {
    const { engine, queue } = this.session;
    const liveBytes = (): number => engine.call((native) => native.liveBytes());
    const before = liveBytes();
    const started = this.#start(feeds, settings);
    const finish = (): Results<Value> => this.#advance(started, 0) as Results<Value>;
    return queue.postpone(finish, liveBytes() - before, () => this.#giveWay(yieldAfterMs));
  }

  #runOnGpu(gpu: GpuLink, feeds: Feeds, settings: RunSettings): Promise<Results<Value>> {
    const { host, engine, queue } = this.session;
    const started = this.#start(feeds, settings);
    const { signal, guard, resident = [] } = settings;
    started.request.outputs.forEach((name, index) => {
      if (resident.includes(name)) engine.call((native) => native.keepOnGpu(started.run, index));
    });
    const slice = (): Results<Value> | undefined => this.#advance(started, signal ? SLICE_MS : 0);
    const task = { signal, isTimed: started.watch !== undefined, drop: () => engine.release(started.run) };
    return queue.add(async () => {
      if (signal && guard) await host.nextTask();
      return gpu.drive(guard ? () => guard(slice) : slice, task);
    }, signal);
  }

  async run(feeds: Feeds, settings: RunSettings): Promise<Results<Value>> {
    const { host, engine, queue, gpu } = this.session;
    if (gpu) return this.#runOnGpu(gpu, feeds, settings);
    const signal = settings?.signal;
    const yieldAfterMs = settings?.yieldAfterMs ?? SLICE_MS;
    if (!signal && queue.idle && !host.turnHasLasted?.(yieldAfterMs)) return this.runSync(feeds, settings);
    if (!signal && queue.canPostpone) return this.#postpone(feeds, settings, yieldAfterMs);
    const started = this.#start(feeds, settings);
    return queue.add(async () => {
      const slice = (): Results<Value> | undefined => this.#advance(started, signal ? SLICE_MS : 0);
      // An abort just after the call, or one sent while a worker was busy, must come before a stream's state changes.
      await (signal && settings.guard ? host.nextTask() : this.#giveWay(yieldAfterMs));
      while (!signal?.aborted) {
        const results = settings.guard ? settings.guard(slice) : slice();
        if (results) return results;
        await host.nextTask();
      }
      engine.release(started.run);
      throw signal.reason;
    }, signal);
  }

  #releaseRequests(): void {
    for (const { handle } of this.#requests.values()) this.session.engine.release(handle);
    this.#requests.clear();
    this.#last = undefined;
  }

  /** Refuses new runs at once, and frees the memory when those already queued have ended. */
  async dispose(): Promise<void> {
    const isFirst = !this.#disposed;
    this.#disposed = true;
    await this.session.queue.add(() => {
      this.#releaseRequests();
      this.session.engine.release(this.#stream || this.session.handle);
      if (isFirst && !this.#stream) this.session.gpu?.release();
    });
  }
}
