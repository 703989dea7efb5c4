// Listens to each operator of a run.
import { describe, invalid } from '../base/error.js';
import type { OperatorCall, RunOptions } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import type { Handle, ObservedCall } from '../engine/records.js';
import { decodeType, type TypeJson } from '../engine/types.js';
import { formatCall } from './profile/text.js';

/** `key` is "graph:node" by the engine's numbers, so it differs between nodes that share a name. */
export type Listener = (call: OperatorCall, key: string) => void;

const typesOf = (list: TypeJson[]): OperatorCall['inputs'] =>
  list.map((type) => (type.dtype || type.kind ? decodeType(type) : null));

export function verboseListener(verbose: RunOptions['verbose']): Listener {
  if (verbose === true) return (call) => console.error(formatCall(call));
  if (typeof verbose === 'function') return (call) => verbose(call);
  throw invalid(`verbose is ${describe(verbose)}: expected a boolean or a function`);
}

/** The observer of one run. */
export class Watch {
  readonly handle: Handle;
  // An exception must not unwind through the engine, so it waits here until the run has stopped.
  #thrown: { error: unknown } | undefined;

  constructor(engine: Engine, listener: Listener) {
    const listen = ({ key, ...call }: ObservedCall): boolean => {
      try {
        listener({ ...call, inputs: typesOf(call.inputs), outputs: typesOf(call.outputs) }, key);
        return true;
      } catch (error) {
        this.#thrown = { error };
        return false;
      }
    };
    this.handle = engine.call((native) => native.makeObserver(listen));
  }

  /** What a failed run should throw. */
  blame(error: unknown): unknown {
    return this.#thrown ? this.#thrown.error : error;
  }
}
