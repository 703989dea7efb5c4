import { Graph } from './graph/graph.js';
import { checkNames, checkRecord } from './options.js';
import { measure } from './profile/measure.js';
import type { Profile } from './profile/profile.js';
import type { ProfileOptions } from './profile/types.js';
import { Runner, type Session } from './runtime/runner.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from './runtime/disposal.js';
import { saveModel } from './save.js';
import { openStream, type Stream } from './stream.js';
import type { Tensor, Value } from './tensor.js';
import type { Feeds, Metadata, PlanStep, Results, RunOptions, SaveOptions, StreamOptions, ValueInfo } from './types.js';

/** @internal */
export interface Description {
  inputs: ValueInfo[];
  outputs: ValueInfo[];
  metadata: Metadata;
  parameterCount: number;
}

/** A loaded model. Get one from `load`. */
export class Model {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly metadata: Metadata;
  readonly parameterCount: number;
  readonly #runner: Runner;
  readonly #streams = new Set<Runner>();

  /** @internal */
  constructor(session: Session, description: Description) {
    this.inputs = description.inputs;
    this.outputs = description.outputs;
    this.metadata = description.metadata;
    this.parameterCount = description.parameterCount;
    this.#runner = new Runner(session);
    disposeWhenCollected(this, this.#runner);
  }

  /** Feeds and outputs may be inner values. Overlapping calls queue. The feeds are copied before this returns. */
  run<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#runner.run(feeds, options) as Promise<Results<T>>;
  }

  runSync<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Results<T> {
    return this.#runner.runSync(feeds, options) as Results<T>;
  }

  /** Computes all that these feeds allow, but for random operators. Feed the results to a later run for the rest. */
  partialRun<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#runner.run(feeds, { ...options, partial: true }) as Promise<Results<T>>;
  }

  /** The operators that would run, in order. By default from the model's inputs to its outputs. */
  async plan(options: { inputs?: readonly string[]; outputs?: readonly string[] } = {}): Promise<PlanStep[]> {
    const { inputs = this.inputs.map(({ name }) => name), outputs } = checkRecord(options, 'options');
    const { handle } = this.#runner.request([...checkNames(inputs, 'inputs')], { outputs });
    return JSON.parse(this.#runner.session.engine.call((native) => native.describePlan(handle)));
  }

  /** Keeps state, such as a KV cache, in the engine from one run to the next. */
  async stream(options: StreamOptions): Promise<Stream> {
    this.#runner.checkAlive();
    return openStream(this.#runner.session, options, this.#streams);
  }

  /** Writes the portable graph: folded and cleaned, but not fused. Without `to`, returns the file's bytes. */
  save(options?: SaveOptions & { to?: undefined }): Promise<Uint8Array>;
  save(options: SaveOptions): Promise<Uint8Array | undefined>;
  async save(options: SaveOptions = {}): Promise<Uint8Array | undefined> {
    this.#runner.checkAlive();
    const { host, engine, handle } = this.#runner.session;
    const portable = engine.call((native) => native.portableModel(handle));
    return saveModel(host, engine, portable, options);
  }

  /** An editable copy of the portable graph, which outlives the model. */
  async graph(): Promise<Graph> {
    this.#runner.checkAlive();
    const { host, engine, handle } = this.#runner.session;
    const graph = engine.call((native) => native.openGraph(handle, ''));
    return new Graph(host, engine, graph);
  }

  /** Runs the model several times, and measures each operator. */
  profile(feeds: Feeds, options: ProfileOptions = {}): Promise<Profile> {
    return measure(this.#runner, feeds, options);
  }

  /** Frees the model and its streams, once the runs already started have ended. */
  async dispose(): Promise<void> {
    await Promise.all([...this.#streams, this.#runner].map((runner) => runner.dispose()));
    this.#streams.clear();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}
