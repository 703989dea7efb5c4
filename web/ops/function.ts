// A graph in the engine with positional inputs and outputs: what a trace makes, and what a transformation maps.

import type { ValueType } from '../base/types.js';
import { decodeType } from '../engine/types.js';
import { callEngine } from './context.js';
import { Handle, popHandles, pushOperand } from './handle.js';
import { Owned } from './owned.js';
import { type Entry, locate, type Origin } from './sites.js';
import type { Leaf } from './structure.js';
import { activeTrace, leafValue, type Subgraph } from './tracing.js';

/** @internal */
export interface CallOptions {
  /** In a trace: 1 makes the call a checkpoint, and -1 exempts it from recomputation. */
  recompute?: 1 | -1;
  /** In a trace: the call's custom gradient rule. */
  vjp?: EngineFunction;
  /**
   * Outside a trace: the first so many operands that are handles are disposed, each just before its last use, so that
   * their memory may be overwritten. If the call fails, those that it had not yet used up are still valid.
   */
  donate?: number;
  /** The public function that the user called, for the file and line in errors. */
  entry?: Entry;
}

/** @internal Functions that call it keep its graph alive after it is disposed. */
export class EngineFunction extends Owned {
  readonly origin: Origin;
  #ports: { inputs: ValueType[]; outputs: ValueType[] } | undefined;

  /** Takes over the number of a weft::Function. One that was derived from another's graph takes that one's `origin`. */
  constructor(id: number, origin: Origin) {
    super(id, `the function "${origin.name}"`);
    this.origin = origin;
  }

  get ports(): { inputs: ValueType[]; outputs: ValueType[] } {
    if (!this.#ports) {
      const { inputs, outputs } = callEngine((native) => native.functionTypes(this.id));
      this.#ports = { inputs: inputs.map(decodeType), outputs: outputs.map(decodeType) };
    }
    return this.#ports;
  }

  /** Whether the two were traced from the same steps and constants, so that either can run for the other. */
  equals(other: EngineFunction): boolean {
    return callEngine((native) => native.sameFunction(this.id, other.id));
  }

  /** Runs it, optimised on the first call, or adds a call node to the active trace. */
  call(operands: readonly Leaf[], options: CallOptions = {}): Handle[] {
    const values = operands.map(leafValue);
    const trace = activeTrace();
    if (trace) {
      const { recompute, vjp, entry = this.call } = options;
      const subgraphs: Subgraph[] = [{ name: 'body', fn: this }, ...(vjp ? [{ name: 'vjp', fn: vjp }] : [])];
      const node = { op: 'weftnn.Call', attributes: { recompute }, subgraphs, entry, callee: this.origin };
      return this.ports.outputs.length === 0 ? [] : trace.addNode(node, values);
    }
    const { id, engine } = this;
    const donated = values.slice(0, options.donate ?? 0);
    const results = engine.enter((native) => {
      for (const value of values) pushOperand(engine, value, 'an argument');
      const ids = donated.length > 0 ? donated.map((value) => (value instanceof Handle ? value.id : 0)) : undefined;
      try {
        return popHandles(engine, engine.check(native.callFunction(id, values.length, ids)));
      } catch (error) {
        throw locate(error, this.origin);
      }
    });
    for (const value of donated) if (value instanceof Handle) value.dispose();
    return results;
  }

  /** The number of a portable model, which the caller must release. `names` are the inputs' and then the outputs'. */
  model(names: readonly string[]): number {
    try {
      return callEngine((native) => native.portableFunction(this.id, names));
    } catch (error) {
      throw locate(error, this.origin);
    }
  }
}
