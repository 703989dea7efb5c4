import { invalid, WeftError } from '../base/error.js';
import { checkFunction } from '../base/options.js';
import { tensor } from '../base/tensor.js';
import type { ValueType } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import { dispose, type Handle } from '../ops/handle.js';
import { describeType, mayBeSameShape } from '../ops/signature.js';
import {
  describePath,
  flattenAs,
  type Handles,
  type Leaf,
  type Leaves,
  leafPaths,
  unflatten,
} from '../ops/structure.js';
import { disposeTraced } from '../ops/traced.js';
import { literal, typeOfLeaf } from '../ops/tracing.js';
import { type AnyFunction, derive, FORM, isFloat, tracePrimal } from './derive.js';

export interface Pullback<Args = unknown[], Result = unknown> extends Disposable {
  /** From a gradient for each float of the result to one for each argument. A leaf that is not a float gets null. */
  (gradient: Leaves<Result>): Handles<Args>;
  /** Frees what it keeps of the forward pass, as does the end of the scope in which it was made. */
  dispose(): void;
}

/** @internal Returns the leaf as an operand, if it can be the gradient of a value of this type. */
export function checkGradient(leaf: unknown, of: ValueType, what: string): Leaf {
  const operand = typeof leaf === 'number' ? literal(tensor([leaf], [], of.dtype)) : (leaf as Leaf);
  const { dtype, shape } = typeOfLeaf(operand, what);
  if (dtype !== of.dtype || !mayBeSameShape(shape, of.shape)) {
    throw invalid(`${what} is ${describeType({ dtype, shape })}: expected ${describeType(of)}`);
  }
  return operand;
}

/** Runs `fn`, and returns its result with a function that runs the backward pass, as often as it is called. */
// biome-ignore lint/suspicious/noExplicitAny: parameters with no annotation must be usable as operands.
export function vjp<Args extends any[], Result>(
  fn: (...args: Args) => Result,
  ...args: Leaves<Args>
): [Handles<Result>, Pullback<Args, Handles<Result>>] {
  checkFunction(fn, 'the first argument of vjp()');
  const primal = tracePrimal(fn as AnyFunction, fn.name || 'function', args);
  const { structure, arrange } = primal;
  try {
    const types = primal.fn.ports.outputs;
    const [forward, backward] = derive(primal, { form: FORM.pullback });
    let results: Handle[];
    try {
      results = forward.call(primal.operands, { entry: vjp });
    } finally {
      forward.dispose();
    }
    const residuals = results.splice(types.length);
    const resultTypes = results.map((result) => result.type);
    const paths = leafPaths(structure);

    const pullback = (gradient: unknown): unknown => {
      if (residuals.some((residual) => residual.disposed)) {
        throw new WeftError('disposed', 'the pullback was disposed, or the scope that it was made in has ended');
      }
      const seeds = flattenAs<unknown>(structure, gradient, 'the gradient').flatMap((leaf, i) =>
        isFloat(types[i]) ? [checkGradient(leaf, resultTypes[i], describePath('the gradient', paths[i]))] : [],
      );
      return arrange(backward.call([...residuals, ...seeds], { entry: pullback }));
    };
    const free = (): void => {
      dispose(residuals);
      backward.dispose();
    };
    return [unflatten(structure, results), Object.assign(pullback, { dispose: free, [DISPOSE]: free }) as never];
  } finally {
    disposeTraced(primal);
  }
}
