// Traces a JavaScript function from its arguments to a function in the engine.
import type { ValueType } from '../base/types.js';
import { EngineFunction } from './function.js';
import type { Handle } from './handle.js';
import { flatten, type Leaf, type Structure, unflatten } from './structure.js';
import { leafValue, Trace, type TraceSettings, typeOfLeaf } from './tracing.js';

/** @internal */
export interface Traced {
  /** Takes the leaves of the arguments and then the captures, and gives the leaves of the result. */
  fn: EngineFunction;
  captures: Handle[];
  /** Of the result. */
  structure: Structure;
}

/** @internal Traces `body`, which is given a handle of each type and may return any structure. */
export function traceFlat(
  types: readonly ValueType[],
  body: (inputs: Handle[]) => unknown,
  settings: TraceSettings,
): Traced {
  const trace = new Trace(settings);
  return trace.record(() => {
    const result = body(types.map((type) => trace.addInput(type)));
    const { leaves, structure } = flatten(result, `the result of ${settings.name}`);
    const fn = new EngineFunction(trace.finish(leaves.map(leafValue)), trace.origin);
    return { fn, captures: trace.captures, structure };
  });
}

/** @internal Traces `fn` for arguments like these. `operands` are what a call with these very ones takes. */
export function traceCall(
  fn: (...args: never[]) => unknown,
  args: readonly unknown[],
  settings: TraceSettings,
): Traced & { operands: Leaf[] } {
  const { leaves, structure } = flatten(args, `${settings.name}: arguments`);
  const types = leaves.map((leaf) => typeOfLeaf(leaf));
  const traced = traceFlat(types, (inputs) => fn(...unflatten<never[]>(structure, inputs)), settings);
  return { ...traced, operands: [...leaves, ...traced.captures] };
}

/** @internal Frees the function, and the trace's own references to what it captured. */
export function disposeTraced({ fn, captures }: Traced): void {
  fn.dispose();
  for (const capture of captures) capture.dispose();
}
