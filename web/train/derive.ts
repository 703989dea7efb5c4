// From a JavaScript function to the engine's functions for its gradients.
import { invalid } from '../base/error.js';
import type { ValueType } from '../base/types.js';
import type { GradientRequest } from '../engine/records.js';
import { context } from '../ops/context.js';
import { EngineFunction } from '../ops/function.js';
import { Handle } from '../ops/handle.js';
import { describeType } from '../ops/signature.js';
import { locate } from '../ops/sites.js';
import {
  describePath,
  flatten,
  isBranch,
  isTensorLike,
  type Leaf,
  leafPaths,
  type Structure,
  unflatten,
} from '../ops/structure.js';
import { type Traced, traceFlat } from '../ops/traced.js';
import { typeOfLeaf } from '../ops/tracing.js';

/** @internal */
export type AnyFunction = (...args: never[]) => unknown;

/** @internal As the engine's GradientForm. */
export const FORM = { gradients: 0, valueAndGradients: 1, pullback: 2 } as const;

/** @internal */
export interface Request {
  form: number;
  isAutomatic?: boolean;
  memoryBudget?: number;
  dims?: GradientRequest['dims'];
  /** Adds the function as it was before recomputation. */
  dump?: boolean;
}

/** @internal A traced call, and the leaves of its arguments by which it is differentiated. */
export interface Primal extends Traced {
  operands: Leaf[];
  /** Among the operands. */
  sources: number[];
  /** The arguments, in their structure, from a gradient for each source. Any other leaf is null. */
  arrange(gradients: readonly Handle[]): unknown[];
}

/** @internal */
export function isFloat({ dtype, kind }: ValueType): boolean {
  return !kind && /^b?float(16|32|64)$/.test(dtype ?? '');
}

/**
 * @internal Traces `fn` for these arguments. Those in `argnums` must hold only floats. With no `argnums`, every float
 * is a source. What is neither a source nor a tensor reaches `fn` as it is.
 */
export function tracePrimal(
  fn: AnyFunction,
  name: string,
  args: readonly unknown[],
  argnums?: readonly number[],
): Primal {
  const isTensor = (value: unknown): value is Leaf => value instanceof Handle || isTensorLike(value);
  const { leaves, structure } = flatten<unknown>(
    args,
    `${name}: arguments`,
    (value) => isTensor(value) || !isBranch(value),
  );
  const paths = leafPaths(structure);
  const operands: Leaf[] = [];
  const types: ValueType[] = [];
  const sources: number[] = [];
  const operandOf: (number | undefined)[] = [];
  const sourceOf: (number | undefined)[] = [];
  leaves.forEach((leaf, i) => {
    const isWanted = argnums?.includes(paths[i][0] as number) ?? true;
    const isEmpty = leaf === null || leaf === undefined;
    if (!isTensor(leaf) && !(isWanted && (argnums ? !isEmpty : typeof leaf === 'number'))) return;
    const what = describePath(`${name}: arguments`, paths[i]);
    const type = typeOfLeaf(leaf as Leaf, what);
    if (isWanted && isFloat(type)) sourceOf[i] = sources.push(operands.length) - 1;
    else if (isWanted && argnums) throw invalid(`${what} is ${describeType(type)}: only a float tensor has a gradient`);
    operandOf[i] = operands.push(leaf as Leaf) - 1;
    types.push(type);
  });
  const fill = (indices: (number | undefined)[], from: readonly Handle[], other: (i: number) => unknown): never[] =>
    unflatten(
      structure as Structure,
      leaves.map((_, i) => from[indices[i] ?? -1] ?? other(i)),
    );
  const traced = traceFlat(types, (inputs) => fn(...fill(operandOf, inputs, (i) => leaves[i])), { name });
  return {
    ...traced,
    operands: [...operands, ...traced.captures],
    sources,
    arrange: (gradients) => fill(sourceOf, gradients, () => null),
  };
}

/** @internal */
export function derive(
  { fn, sources }: Primal,
  { form, isAutomatic, memoryBudget, dims = [], dump }: Request,
): EngineFunction[] {
  const { engine, threads } = context();
  const request = { sources, form, isAutomatic, memoryBudget, dims, threads, dump };
  try {
    const { functions, hadNestedMarks } = engine.call((native) => native.differentiate(fn.id, request));
    if (hadNestedMarks)
      console.warn(`weftnn: "${fn.origin.name}" has nested checkpoints: only the outermost takes effect`);
    return functions.map((id) => new EngineFunction(id, fn.origin));
  } catch (error) {
    throw locate(error, fn.origin);
  }
}
