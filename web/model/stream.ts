import type { GpuTensor, Tensor, Value } from '../base/tensor.js';
import type { Feeds, Results, RunOptions } from '../base/types.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from '../engine/disposal.js';
import type { StreamBackend } from './backend.js';

/** A model with state that stays in the engine. A run that fails or is aborted leaves the state as it was. */
export class Stream {
  readonly #backend: StreamBackend;
  /** @internal Keeps the model from being collected, which would dispose of its streams. */
  readonly model: object;

  /** @internal */
  constructor(backend: StreamBackend, model: object) {
    this.#backend = backend;
    this.model = model;
    disposeWhenCollected(this, backend);
  }

  /** Returns the outputs that are not carried, unless `outputs` asks for others. */
  run<T extends Value | GpuTensor = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#backend.run(feeds, options) as Promise<Results<T>>;
  }

  /** The carried values, by the names of their inputs, once the runs already started have ended. */
  state<T extends Value = Tensor>(): Promise<Results<T>> {
    return this.#backend.state() as Promise<Results<T>>;
  }

  /** Goes back to where the state, which must be a KV cache, had this many tokens. */
  truncate(length: number): Promise<void> {
    return this.#backend.truncate(length);
  }

  /** Another stream with the same state. Neither is affected by what the other does next. */
  async fork(): Promise<Stream> {
    return new Stream(await this.#backend.fork(), this.model);
  }

  /** Goes back to the initial state. */
  reset(): Promise<void> {
    return this.#backend.reset();
  }

  dispose(): Promise<void> {
    return this.#backend.dispose();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}
