import { checkRecord } from '../base/options.js';
import type { GpuDevice, GpuTensor, Tensor, Value } from '../base/tensor.js';
import type {
  Device,
  Feeds,
  Metadata,
  PlanOptions,
  PlanStep,
  Results,
  RunOptions,
  SaveOptions,
  StreamOptions,
  ValueInfo,
} from '../base/types.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from '../engine/disposal.js';
import type { ModelBackend } from './backend.js';
import type { Graph } from './graph/graph.js';
import { measure } from './profile/measure.js';
import type { Profile } from './profile/profile.js';
import type { ProfileOptions } from './profile/types.js';
import { Stream } from './stream.js';

/** A loaded model. Get one from `load`. */
export class Model {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly metadata: Metadata;
  readonly parameterCount: number;
  readonly device: Device;
  /** The GPUDevice that it runs on, if that is on this thread. Buffers that are fed must be this device's. */
  readonly gpuDevice?: GpuDevice;
  readonly #backend: ModelBackend;

  /** @internal */
  constructor(backend: ModelBackend) {
    const { description } = backend;
    this.inputs = description.inputs;
    this.outputs = description.outputs;
    this.metadata = description.metadata;
    this.parameterCount = description.parameterCount;
    this.device = description.device;
    if (backend.gpuDevice) this.gpuDevice = backend.gpuDevice;
    this.#backend = backend;
    disposeWhenCollected(this, backend);
  }

  /** @internal */
  static backendOf(model: Model): ModelBackend {
    return model.#backend;
  }

  /** Feeds and outputs may be inner values. Overlapping calls queue. The feeds are copied before this returns. */
  run<T extends Value | GpuTensor = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#backend.run(feeds, options) as Promise<Results<T>>;
  }

  /** Only for a model on the CPU whose engine is on this thread: see the option `worker`. */
  runSync<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Results<T> {
    return this.#backend.runSync(feeds, options) as Results<T>;
  }

  /** Computes all that these feeds allow, but for random operators. Feed the results to a later run for the rest. */
  async partialRun<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#backend.run(feeds, { ...checkRecord(options, 'options'), partial: true }) as Promise<Results<T>>;
  }

  /** The operators that would run, in order. By default from the model's inputs to its outputs. */
  plan(options: PlanOptions = {}): Promise<PlanStep[]> {
    return this.#backend.plan(options);
  }

  /** Keeps state, such as a KV cache, in the engine from one run to the next. */
  async stream(options: StreamOptions): Promise<Stream> {
    return new Stream(await this.#backend.stream(options), this);
  }

  /** Writes the portable graph: folded and cleaned, but not fused. Without `to`, returns the file's bytes. */
  save(options?: SaveOptions & { to?: undefined }): Promise<Uint8Array>;
  save(options: SaveOptions): Promise<Uint8Array | undefined>;
  save(options: SaveOptions = {}): Promise<Uint8Array | undefined> {
    return this.#backend.save(options);
  }

  /** An editable copy of the portable graph, which outlives the model. It is held by an engine on this thread. */
  graph(): Promise<Graph> {
    return this.#backend.graph();
  }

  /** Runs the model several times, and measures each operator. */
  profile(feeds: Feeds, options: ProfileOptions = {}): Promise<Profile> {
    return measure(this.#backend, feeds, options);
  }

  /** Frees the model and its streams, once the runs already started have ended. */
  dispose(): Promise<void> {
    return this.#backend.dispose();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}
