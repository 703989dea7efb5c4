import { WeftError } from '../base/error.js';
import { disposeWhenCollected, releaser } from '../engine/disposal.js';
import { checkEngine, context } from './context.js';

/** @internal An object of the current engine, which lives until this is disposed or collected. */
export class Owned {
  readonly engine = context().engine;
  readonly #what: string;
  #id: number;

  /** Takes over the object's number. `what` names it in errors. */
  constructor(id: number, what: string) {
    this.#id = id;
    this.#what = what;
    disposeWhenCollected(this, releaser(this.engine, id));
  }

  get id(): number {
    this.checkAlive();
    return this.#id;
  }

  checkAlive(): void {
    if (this.#id === 0) throw new WeftError('disposed', `${this.#what} was disposed`);
    checkEngine(this.engine, this.#what);
  }

  dispose(): void {
    this.engine.release(this.#id);
    this.#id = 0;
  }
}
