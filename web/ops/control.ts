// Branches and loops that depend on tensors. Eagerly they are JavaScript's own; in a trace they are If and Loop.
import { invalid } from '../base/error.js';
import { checkFunction, checkInteger, checkKeys } from '../base/options.js';
import { type TensorLike, tensor } from '../base/tensor.js';
import type { ValueType } from '../base/types.js';
import { applyOperator } from './apply.js';
import { dispose, Handle, hold, scope } from './handle.js';
import { describeType } from './signature.js';
import type { Entry } from './sites.js';
import {
  describePath,
  flatten,
  flattenAs,
  type Handles,
  type Leaf,
  leafPaths,
  type Structure,
  unflatten,
} from './structure.js';
import { disposeTraced, type Traced, traceFlat } from './traced.js';
import { activeTrace, leafValue, literal, type Trace, typeOfLeaf } from './tracing.js';

/** A boolean, or a bool tensor of one element. */
export type Condition = Handle | TensorLike | boolean;

export interface WhileOptions {
  /** Ends the loop after so many rounds, whatever the condition says. */
  maxIterations?: number;
}

function checkCondition(condition: Handle | TensorLike, what: string): void {
  const type = typeOfLeaf(condition, what);
  if (
    type.kind ||
    (type.dtype ?? 'bool') !== 'bool' ||
    type.shape?.some((size) => typeof size === 'number' && size !== 1)
  ) {
    throw invalid(`${what} is ${describeType(type)}: expected one bool`);
  }
}

function isTrue(condition: Condition, what: string): boolean {
  if (typeof condition === 'boolean') return condition;
  checkCondition(condition, what);
  return ((condition instanceof Handle ? condition.read() : condition).data as Uint8Array)[0] !== 0;
}

function tracedCondition(condition: Condition, what: string, entry: Entry): Handle | TensorLike {
  if (typeof condition === 'boolean') return literal(tensor(condition));
  checkCondition(condition, what);
  return condition.shape?.length === 0 ? condition : applyOperator('Reshape', [condition, []], undefined, entry)[0];
}

/** New handles, so that a result never is an argument, which the caller might dispose of apart. */
function ownLeaves(leaves: readonly Leaf[], entry: Entry): Handle[] {
  return leaves.map((leaf) =>
    activeTrace() ? applyOperator('Identity', [leafValue(leaf)], undefined, entry)[0] : hold(leafValue(leaf)),
  );
}

function checkTypes(
  given: readonly ValueType[],
  expected: readonly ValueType[],
  structure: Structure,
  what: string,
): void {
  const differs = ({ dtype, kind }: ValueType, i: number): boolean =>
    !!dtype && !!expected[i].dtype && (dtype !== expected[i].dtype || kind !== expected[i].kind);
  const i = given.findIndex(differs);
  if (i < 0) return;
  throw invalid(
    `${describePath(what, leafPaths(structure)[i])} is ${describeType(given[i])}: expected ${expected[i].dtype}`,
  );
}

/** Runs `then(...operands)` if the condition holds, and otherwise `otherwise(...operands)`. Their results must be alike. */
export function cond<Operands extends unknown[], Result>(
  condition: Condition,
  then: (...operands: Operands) => Result,
  otherwise: (...operands: Operands) => unknown,
  ...operands: Operands
): Handles<Result> {
  checkFunction(then, 'the first branch of cond()');
  checkFunction(otherwise, 'the second branch of cond()');
  const trace = activeTrace();
  const what = 'the condition of cond()';
  if (!trace || typeof condition === 'boolean') {
    return scope(() => {
      const { leaves, structure } = flatten(
        (isTrue(condition, what) ? then : otherwise)(...operands),
        'the result of cond()',
      );
      return unflatten(structure, ownLeaves(leaves, cond));
    });
  }
  const input = tracedCondition(condition, what, cond);
  const first = traceFlat([], () => then(...operands), { name: 'then', inline: true });
  let second: Traced | undefined;
  try {
    const { structure } = first;
    const result = "cond(): the second branch's result";
    second = traceFlat([], () => flattenAs(structure, otherwise(...operands), result), { name: 'else', inline: true });
    const types = first.fn.ports.outputs;
    checkTypes(second.fn.ports.outputs, types, structure, result);
    const subgraphs = [
      { name: 'then_branch', ...first },
      { name: 'else_branch', ...second },
    ];
    return unflatten(structure, types.length === 0 ? [] : trace.addNode({ op: 'If', subgraphs, entry: cond }, [input]));
  } finally {
    disposeTraced(first);
    if (second) disposeTraced(second);
  }
}

/** A loop, on the leaves of its state. */
interface FlatLoop {
  test(state: Handle[]): Condition;
  step(state: Handle[]): Handle[];
  limit: number | undefined;
}

const LOOP_CONDITION = 'the condition of whileLoop()';

function runLoop({ test, step, limit = Infinity }: FlatLoop, initial: Handle[]): Handle[] {
  let state = initial;
  for (let round = 0; round < limit && scope(() => isTrue(test(state), LOOP_CONDITION)); round++) {
    const next = scope(() => step(state));
    dispose(state);
    state = next;
  }
  return state;
}

/** What holds both before and after a round. A size that a round may change is unknown in all of them. */
function widen(before: ValueType, after: ValueType): ValueType {
  const sizes = after.shape;
  const isSameRank = sizes && sizes.length === before.shape?.length;
  return {
    ...before,
    shape: isSameRank ? before.shape?.map((size, i) => (size === sizes[i] ? size : null)) : undefined,
  };
}

function traceLoop(trace: Trace, { test, step, limit }: FlatLoop, initial: Handle[]): Handle[] {
  const condition = (state: Handle[]): Handle | TensorLike => tracedCondition(test(state), LOOP_CONDITION, whileLoop);
  const inputs = [limit === undefined ? null : literal(tensor(BigInt(limit))), condition(initial), ...initial];
  const counters: ValueType[] = [
    { dtype: 'int64', shape: [] },
    { dtype: 'bool', shape: [] },
  ];
  const round = (values: Handle[]): unknown => {
    const next = step(values.slice(counters.length));
    return [condition(next), ...next];
  };
  for (let types = initial.map(({ type }) => type); ; ) {
    const body = traceFlat([...counters, ...types], round, { name: 'body', inline: true });
    try {
      const wider = types.map((type, i) => widen(type, body.fn.ports.outputs[i + 1]));
      if (wider.every((type, i) => describeType(type) === describeType(types[i]))) {
        return trace.addNode({ op: 'Loop', subgraphs: [{ name: 'body', ...body }], entry: whileLoop }, inputs);
      }
      types = wider;
    } finally {
      disposeTraced(body);
    }
  }
}

/** Replaces the state by `body(state)` while `condition(state)` holds. It keeps its structure and dtypes; shapes may change. */
export function whileLoop<State>(
  condition: (state: Handles<State>) => Condition,
  body: (state: Handles<State>) => unknown,
  initial: State,
  options: WhileOptions = {},
): Handles<State> {
  checkFunction(condition, LOOP_CONDITION);
  checkFunction(body, 'the body of whileLoop()');
  const { maxIterations } = checkKeys(options, 'whileLoop', ['maxIterations']);
  const { leaves, structure } = flatten(initial, 'the state of whileLoop()');
  if (leaves.length === 0) throw invalid('the state of whileLoop() holds no tensor');
  const result = "whileLoop(): the body's result";
  const loop: FlatLoop = {
    limit: maxIterations === undefined ? undefined : checkInteger(maxIterations, 'maxIterations', 0),
    test: (state) => condition(unflatten(structure, state)),
    step(state) {
      const next = flattenAs(structure, body(unflatten(structure, state)), result);
      const [after, before] = [next, state].map((list) => list.map((leaf) => typeOfLeaf(leaf, result)));
      checkTypes(after, before, structure, result);
      return ownLeaves(next, whileLoop);
    },
  };
  const trace = activeTrace();
  return scope(() => {
    const state = ownLeaves(leaves, whileLoop);
    return unflatten(structure, trace ? traceLoop(trace, loop, state) : runLoop(loop, state));
  });
}
