/**
 * A callback for the engine, which returns whether it worked. An exception must not unwind through the engine, so it
 * waits in `failure` until the engine has failed in its own way.
 */
export class Callback<Args extends unknown[]> {
  failure: { reason: unknown } | undefined;
  readonly #body: (...args: Args) => void;

  constructor(body: (...args: Args) => void) {
    this.#body = body;
  }

  readonly call = (...args: Args): boolean => {
    try {
      this.#body(...args);
      return true;
    } catch (reason) {
      this.failure = { reason };
      return false;
    }
  };
}
