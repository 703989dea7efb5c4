// The engine on which eager operators and functions run.
import { invalid } from '../base/error.js';
import { checkInteger, checkKeys } from '../base/options.js';
import type { Binary } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { awaitPool, getEngine, growPool } from '../engine/engines.js';
import type { Host } from '../engine/host.js';
import type { Native } from '../engine/native.js';
import { encodingError } from '../model/graph/encode.js';
import { defaultSeed, defaultThreads } from '../model/load.js';

export interface InitOptions {
  /** The default is the number of cores, up to 8. */
  threads?: number;
  /** Restarts the stream of random numbers that operators and functions share. */
  seed?: number;
  /** As for `load`. */
  binary?: Binary;
}

/** @internal */
export interface Context {
  host: Host;
  engine: Engine;
  threads: number;
}

let current: Context | undefined;

/** @internal */
export function context(): Context {
  if (!current) throw invalid('the engine has not started: call `await init()` first');
  return current;
}

/** @internal Starts the engine. A later call changes only the options that it is given. */
export async function start(host: Host, options: InitOptions = {}): Promise<void> {
  const {
    seed,
    binary = current?.engine.binary as Binary | undefined,
    threads: wanted,
  } = checkKeys(options, 'init', ['threads', 'seed', 'binary']);
  if (wanted !== undefined) checkInteger(wanted, 'threads', 1);
  if (seed !== undefined) checkInteger(seed, 'seed', 0);
  const engine = await getEngine(host, binary);
  const threads = growPool(engine, wanted ?? current?.threads ?? defaultThreads(host));
  const isNew = engine !== current?.engine;
  current = { host, engine, threads };
  callEngine((native) => native.configureEager(threads, seed ?? (isNew ? defaultSeed() : undefined)));
  await awaitPool(host, engine, threads);
}

/** @internal */
export async function ensureStarted(host: Host): Promise<Engine> {
  if (!current) await start(host);
  return context().engine;
}

/** @internal One checked call, after `push` has put its values on the stack. */
export function callEngine<T>(body: (native: Native) => T, push?: (engine: Engine) => void): T {
  const { engine } = context();
  try {
    return engine.call((native) => {
      push?.(engine);
      return body(native);
    });
  } catch (error) {
    throw encodingError(error);
  }
}

/** @internal Numbers name other objects in another engine. */
export function checkEngine(engine: Engine, what: string): void {
  if (engine === context().engine) return;
  throw engine.failure ?? invalid(`${what} was made with another binary than init() started`);
}
