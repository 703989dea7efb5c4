// The declarations name Symbol.dispose and Disposable, which a project's own `lib` may lack.
/// <reference lib="esnext.disposable" preserve="true" />
import type { Engine } from './engine.js';
import type { Handle } from './native.js';

/** Hosts without `await using` lack the symbol; compilers that lower the syntax look for the registered one. */
export const ASYNC_DISPOSE: typeof Symbol.asyncDispose = (Symbol.asyncDispose ??
  Symbol.for('Symbol.asyncDispose')) as typeof Symbol.asyncDispose;
export const DISPOSE: typeof Symbol.dispose = (Symbol.dispose ?? Symbol.for('Symbol.dispose')) as typeof Symbol.dispose;

interface Owned {
  dispose(): unknown;
}

const registry = new FinalizationRegistry<Owned>((owned) => owned.dispose());

export function releaser(engine: Engine, handle: Handle): Owned {
  return { dispose: () => engine.release(handle) };
}

/** Frees what a forgotten object held in the engine. `owned` must not refer to `owner`, and may be disposed twice. */
export function disposeWhenCollected(owner: object, owned: Owned): void {
  registry.register(owner, owned);
}
