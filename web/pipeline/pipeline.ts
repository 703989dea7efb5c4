// Streams items through stages. The caller's thread only starts and ends each item: its tensors go from worker to worker.
import { describe, invalid, WeftError } from '../base/error.js';
import { copyFeeds } from '../base/feeds.js';
import { checkRecord, checkSignal } from '../base/options.js';
import { abortable } from '../base/queue.js';
import type { Tensor, Value } from '../base/tensor.js';
import type { Feeds, LoadOptions, Results, ValueInfo } from '../base/types.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from '../engine/disposal.js';
import type { RemoteModel } from '../worker/remote.js';

export interface PipelineOptions extends Omit<LoadOptions, 'worker' | 'threads' | 'signal' | 'dims' | 'keep'> {
  /** The workers of each stage. By default those of the plan. */
  replicas?: readonly number[];
  /** The items under way for each worker. By default 2: one that it computes, and one that waits for it. */
  depth?: number;
  /** Outputs of any stage. By default those of the model that was split, and those that no later stage reads. */
  outputs?: readonly string[];
  /** Of each worker. By default the cores are shared out. */
  threads?: number;
  /** Stops the loading, or later the whole pipeline. */
  signal?: AbortSignal;
}

export interface PipelineRunOptions {
  signal?: AbortSignal;
}

/** @internal */
export interface PipelineParts {
  replicas: RemoteModel[][];
  inputs: ValueInfo[];
  outputs: ValueInfo[];
  threads: number;
  capacity: number;
  signal?: AbortSignal;
  /** Ends every worker at once. */
  stop(): Promise<unknown>;
}

/** @internal */
export function blameStage(error: unknown, stage: number): unknown {
  if (!(error instanceof WeftError)) return error;
  return new WeftError(error.code, `stage ${stage}: ${error.message}`, { node: error.node, stage });
}

const ignore = (): void => {};

/** All of a pipeline's state, apart from it so that a forgotten one can be collected. */
class Flow {
  readonly #parts: PipelineParts;
  /** Aborted, with the cause, once nothing more can run. */
  readonly #ended = new AbortController();
  readonly #onAbort = (): void => this.#end(this.#parts.signal?.reason);
  /** Those that wait for room, in order. */
  readonly #waiting = new Set<() => void>();
  #underWay = 0;
  #items = 0;
  #lastResult: Promise<unknown> = Promise.resolve();
  #disposal: Promise<void> | undefined;

  constructor(parts: PipelineParts) {
    this.#parts = parts;
    parts.signal?.addEventListener('abort', this.#onAbort);
  }

  run(given: Feeds, options: PipelineRunOptions): Promise<Results<Value>> {
    const { signal } = checkRecord(options, 'options');
    checkSignal(signal);
    this.#ended.signal.throwIfAborted();
    if (this.#disposal) throw new WeftError('disposed', 'the pipeline was disposed');
    const names = this.#parts.inputs.map(({ name }) => name);
    const stranger = Object.keys(checkRecord(given, 'feeds')).find((name) => !names.includes(name));
    if (stranger !== undefined) {
      throw invalid(`the pipeline has no input "${stranger}": its inputs are ${names.map(describe).join(', ')}`);
    }
    const result = this.#process(copyFeeds(given, 'feeds', 'input'), signal);
    // Replicas may overtake each other, and a failure in an early stage overtakes the items in later ones.
    const ordered = Promise.allSettled([this.#lastResult, result]).then(() => result);
    this.#lastResult = ordered.then(ignore, ignore);
    return signal ? abortable(ordered, signal) : ordered;
  }

  async #process(feeds: Feeds, signal?: AbortSignal): Promise<Results<Value>> {
    if (this.#underWay < this.#parts.capacity) this.#underWay++;
    else await new Promise<void>((resolve) => this.#waiting.add(resolve));
    try {
      checkSignal(signal);
      this.#ended.signal.throwIfAborted();
      return await this.#send(feeds, signal);
    } finally {
      // The room goes straight to the next in line.
      const [next] = this.#waiting;
      if (this.#waiting.delete(next)) next();
      else this.#underWay--;
    }
  }

  /** Calls every stage now, so that none waits for this thread between items. */
  async #send(feeds: Feeds, signal?: AbortSignal): Promise<Results<Value>> {
    const { replicas, threads } = this.#parts;
    const item = this.#items++;
    const aborts: (() => void)[] = [];
    const abort = (): void => {
      for (const abortStep of aborts) abortStep();
    };
    const steps = replicas.map(async (stage, index) => {
      const model = stage[item % stage.length];
      try {
        const args = [item, index === 0 ? feeds : undefined, threads];
        const { id, result } = model.call<Results<Value>>('step', args, { abortable: Boolean(signal) });
        aborts.push(() => model.connection.abort(id));
        return await result;
      } catch (error) {
        // The stages after a dead one would wait for ever.
        if (model.connection.hasEnded) this.#end(blameStage(error, index));
        throw this.#ended.signal.aborted ? this.#ended.signal.reason : blameStage(error, index);
      }
    });
    signal?.addEventListener('abort', abort);
    await Promise.allSettled(steps);
    signal?.removeEventListener('abort', abort);
    return (await Promise.all(steps)).at(-1) as Results<Value>;
  }

  #end(reason: unknown): void {
    this.#ended.abort(reason);
    void this.dispose();
    void this.#parts.stop();
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#lastResult.then(async () => {
      this.#parts.signal?.removeEventListener('abort', this.#onAbort);
      await this.#parts.stop();
    });
    return this.#disposal;
  }
}

/** Stages that run at the same time, each on another item. Get one from `pipeline`. */
export class Pipeline {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The most items that are under way at once. */
  readonly capacity: number;
  readonly #flow: Flow;

  /** @internal */
  constructor(parts: PipelineParts) {
    this.inputs = parts.inputs;
    this.outputs = parts.outputs;
    this.capacity = parts.capacity;
    this.#flow = new Flow(parts);
    disposeWhenCollected(this, this.#flow);
  }

  /** Overlapping calls share the stages, and settle in order. The feeds are copied before this returns. */
  async run<T extends Value = Tensor>(feeds: Feeds, options: PipelineRunOptions = {}): Promise<Results<T>> {
    return this.#flow.run(feeds, options) as Promise<Results<T>>;
  }

  /**
   * The results for each of the feeds, in order, which are taken at most `capacity` ahead of the reader. It ends at the
   * first failure.
   */
  async *map<T extends Value = Tensor>(
    feeds: Iterable<Feeds> | AsyncIterable<Feeds>,
    options: PipelineRunOptions = {},
  ): AsyncGenerator<Results<T>, void> {
    const { signal } = checkRecord(options, 'options');
    checkSignal(signal);
    if (!(Symbol.iterator in Object(feeds) || Symbol.asyncIterator in Object(feeds))) {
      throw invalid(`feeds is ${describe(feeds)}: expected an iterable or an async iterable`);
    }
    const source = (async function* () {
      yield* feeds;
    })();
    // Each item is asked for as soon as there is room, yet a slow source must not hold back the results before it.
    const results: Promise<Results<T> | undefined>[] = [];
    let taken: Promise<IteratorResult<Feeds> | undefined> = Promise.resolve(undefined);
    let isOpen = true;
    const take = (): void => {
      taken = taken.then(() => (isOpen ? source.next() : undefined));
      const result = taken.then((next) =>
        isOpen && next && !next.done ? this.run<T>(next.value, { signal }) : undefined,
      );
      result.catch(ignore);
      results.push(result);
    };
    try {
      while (true) {
        while (results.length < this.capacity) take();
        const next = results.shift() as Promise<Results<T> | undefined>;
        const result = await (signal ? abortable(next, signal) : next);
        if (!result) return;
        yield result;
      }
    } finally {
      isOpen = false;
      // Not awaited, as it queues behind a `next` that the source may never answer.
      source.return().catch(ignore);
    }
  }

  /** Ends the workers, once the runs already started have ended. The stages that it was made from stay. */
  dispose(): Promise<void> {
    return this.#flow.dispose();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}
