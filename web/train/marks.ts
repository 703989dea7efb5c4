// Wrappers that leave what a function computes alone, and tell the backward pass how to treat it.
import { describe, invalid } from '../base/error.js';
import { checkFunction } from '../base/options.js';
import type { Handle } from '../ops/handle.js';
import { ops } from '../ops/operators.js';
import {
  describePath,
  flatten,
  flattenAs,
  type Handles,
  type Leaves,
  leafPaths,
  type Structure,
  unflatten,
} from '../ops/structure.js';
import { disposeTraced, type Traced, traceCall, traceFlat } from '../ops/traced.js';
import { activeTrace, typeOfLeaf } from '../ops/tracing.js';
import { type AnyFunction, isFloat } from './derive.js';
import { checkGradient } from './vjp.js';

// biome-ignore-start lint/suspicious/noExplicitAny: parameters with no annotation must be usable as operands.

function marked<F extends AnyFunction>(fn: F, recompute: 1 | -1, entryName: string): F {
  checkFunction(fn, `the argument of ${entryName}()`);
  const name = fn.name || entryName;
  const wrapper = (...args: never[]): unknown => {
    if (!activeTrace()) return fn(...args);
    // The trace captures whichever tensors it uses, so arguments may be anything.
    const traced = traceFlat([], () => fn(...args), { name });
    try {
      return unflatten(traced.structure, traced.fn.call(traced.captures, { recompute, entry: wrapper }));
    } finally {
      disposeTraced(traced);
    }
  };
  return Object.defineProperty(wrapper, 'name', { value: name }) as F;
}

/** Marks `fn` as a block: the backward pass computes the values inside it again, and only its results are kept. */
export function checkpoint<F extends (...args: any[]) => unknown>(fn: F): F {
  return marked(fn, 1, 'checkpoint');
}

/** Exempts `fn`, which may be a single operator, from recomputation. */
export function noRecompute<F extends (...args: any[]) => unknown>(fn: F): F {
  return marked(fn, -1, 'noRecompute');
}

/** A gradient for each leaf of the arguments, from what a rule returned. */
function ruleResults(returned: unknown, args: Structure[], inputs: Handle[], what: string): unknown[] {
  if (!Array.isArray(returned) || returned.length !== args.length) {
    const given = Array.isArray(returned) ? `an array of ${returned.length}` : describe(returned);
    throw invalid(
      `${what} is ${given}: expected an array with a gradient, or null, for each of ${args.length} arguments`,
    );
  }
  const leaves: unknown[] = [];
  args.forEach((structure, i) => {
    if (returned[i] !== null) Object.assign(leaves, flattenAs(structure, returned[i], `${what}[${i}]`));
  });
  const paths = leafPaths(args);
  return inputs.map((input, i) => {
    if (!isFloat(input.type)) return input;
    if (leaves[i] === null || !(i in leaves)) return ops.expand(ops.castLike(0, input), ops.shape(input));
    return checkGradient(leaves[i], input.type, describePath(what, paths[i]));
  });
}

// A rule that calls its own function would be traced without end. Deeper, it gets an empty rule, which refuses.
const MOST_NESTED_RULES = 3;

/**
 * Returns `fn` with a gradient rule of its own. `rule` gets the arguments, the result and the result's gradient, and
 * returns a gradient for each argument, or null for zero.
 */
export function customVjp<Args extends any[], Result>(
  fn: (...args: Args) => Result,
  rule: (args: Handles<Args>, result: Handles<Result>, gradient: Handles<Result>) => readonly unknown[],
): (...args: Leaves<Args>) => Handles<Result> {
  checkFunction(fn, 'the first argument of customVjp()');
  checkFunction(rule, 'the rule');
  const name = fn.name || 'function';
  let depth = 0;

  const wrapper = (...args: never[]): unknown => {
    if (!activeTrace()) return (fn as AnyFunction)(...args);
    const traces: Traced[] = [];
    const own = <T extends Traced>(traced: T): T => traces[traces.push(traced) - 1] as T;
    depth++;
    try {
      const { leaves, structure } = flatten(args, `${name}: arguments`);
      const forward = own(traceCall(fn as AnyFunction, args, { name }));
      const { outputs } = forward.fn.ports;
      const applyRule = (given: Handle[]): unknown => {
        const inputs = given.slice(0, leaves.length);
        const [result, gradient] = [0, outputs.length].map((at) =>
          unflatten<never>(forward.structure, given.slice(leaves.length + at)),
        );
        return ruleResults(
          rule(unflatten(structure, inputs), result, gradient),
          structure as Structure[],
          inputs,
          `the result of the rule of ${name}`,
        );
      };
      const backward = own(
        depth > MOST_NESTED_RULES
          ? traceFlat([], () => [], { name })
          : traceFlat([...leaves.map((leaf) => typeOfLeaf(leaf)), ...outputs, ...outputs], applyRule, {
              name: `rule of ${name}`,
            }),
      );
      // The call must also carry what the rule closes over.
      const operands = [...forward.operands, ...backward.captures];
      const callForward = (given: Handle[]): unknown =>
        forward.fn.call(given.slice(0, forward.operands.length), { entry: wrapper });
      const body = own(
        traceFlat(
          operands.map((operand) => typeOfLeaf(operand)),
          callForward,
          { name },
        ),
      );
      return unflatten(forward.structure, body.fn.call(operands, { vjp: backward.fn, entry: wrapper }));
    } finally {
      depth--;
      traces.forEach(disposeTraced);
    }
  };
  return Object.defineProperty(wrapper, 'name', { value: name }) as never;
}

// biome-ignore-end lint/suspicious/noExplicitAny: see above.
