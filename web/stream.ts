import { checkNames, checkRecord } from './options.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from './runtime/disposal.js';
import type { Handle } from './runtime/native.js';
import { Runner, type Session } from './runtime/runner.js';
import { pushValue } from './runtime/values.js';
import type { Tensor, Value } from './tensor.js';
import type { Feeds, Results, RunOptions, StreamOptions } from './types.js';

function closer(runner: Runner, open: Set<Runner>): { dispose(): Promise<void> } {
  return {
    dispose() {
      open.delete(runner);
      return runner.dispose();
    },
  };
}

/** A model with state that stays in the engine. A run that fails or is aborted leaves the state as it was. */
export class Stream {
  readonly #handle: Handle;
  readonly #runner: Runner;
  readonly #closer: { dispose(): Promise<void> };

  /** @internal `open` holds the runners of the model's streams. */
  constructor(session: Session, handle: Handle, open: Set<Runner>) {
    this.#handle = handle;
    this.#runner = new Runner(session, handle);
    this.#closer = closer(this.#runner, open);
    open.add(this.#runner);
    disposeWhenCollected(this, this.#closer);
  }

  /** Returns the outputs that are not carried, unless `outputs` asks for others. */
  run<T extends Value = Tensor>(feeds: Feeds, options: RunOptions = {}): Promise<Results<T>> {
    return this.#runner.run(feeds, options) as Promise<Results<T>>;
  }

  /** Goes back to the initial state. */
  async reset(): Promise<void> {
    this.#runner.checkAlive();
    const { engine, queue } = this.#runner.session;
    await queue.add(() => engine.call((native) => native.resetStream(this.#handle)));
  }

  dispose(): Promise<void> {
    return this.#closer.dispose();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}

/** @internal */
export function openStream(session: Session, options: StreamOptions, open: Set<Runner>): Stream {
  const { carry, initial = {} } = checkRecord(options, 'options');
  checkNames(Object.values(checkRecord(carry, 'carry')), "carry's values");
  const names = Object.keys(checkRecord(initial, 'initial'));
  const { engine, inputs } = session;
  const handle = engine.call((native) => {
    for (const name of names) pushValue(engine, initial[name], `initial "${name}"`, inputs.get(name));
    return native.openStream(session.handle, JSON.stringify([Object.entries(carry), names]));
  });
  return new Stream(session, handle, open);
}
