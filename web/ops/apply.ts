// The one way in which an operator is called, whether it runs now or joins a trace.
import { describe, invalid } from '../base/error.js';
import { checkList, checkName } from '../base/options.js';
import type { Feed, TensorLike } from '../base/tensor.js';
import type { Engine } from '../engine/engine.js';
import { pushTensors } from '../engine/values.js';
import { encodeAttributes, Graph } from '../model/graph/graph.js';
import { callEngine, context } from './context.js';
import { Handle, popHandles, pushOperand, scope, UnknownSize } from './handle.js';
import { isAttributes, isLiteral, readAttributes, takesSizes, typeLiteral } from './literals.js';
import { Recent } from './recent.js';
import type { Entry } from './sites.js';
import { disposeTraced, traceFlat } from './traced.js';
import { activeTrace } from './tracing.js';
import type { Attributes, Operand, Operator } from './types.js';

const MOST_OPERATORS = 512;

/** Operators with their attributes, as the engine has parsed them. */
const prepared = new WeakMap<Engine, Recent<number>>();

/** Undefined for attributes that are not simple enough to be worth a key. */
function keyOf(op: string, attributes: Attributes | undefined): string | undefined {
  if (attributes === undefined) return op;
  if (!isAttributes(attributes)) return undefined;
  let key = op;
  for (const name in attributes) {
    const value = attributes[name];
    if (typeof value === 'string') key += ` ${name}=${JSON.stringify(value)}`;
    // `value` stands for a tensor, whose type and sign of zero a key would lose.
    else if (name === 'value') return undefined;
    else if (typeof value !== 'object') key += ` ${name}=${value}`;
    else if (Array.isArray(value) && value.every((item) => typeof item === 'number')) key += ` ${name}=[${value}]`;
    else return undefined;
  }
  return key;
}

function prepare(engine: Engine, op: string, given: Attributes | undefined): number {
  const { attributes, outputs } = readAttributes(op, given);
  const tensors: TensorLike[] = [];
  const encoded = encodeAttributes(engine, attributes, tensors);
  return callEngine(
    (native) => native.makeOperator(op, encoded, outputs),
    () => pushTensors(engine, tensors),
  );
}

function run(engine: Engine, operator: number, op: string, inputs: readonly (Handle | Feed)[]): Handle[] {
  return engine.enter((native) => {
    for (const input of inputs) pushOperand(engine, input, `an input of ${op}`);
    return popHandles(engine, engine.check(native.applyOperator(operator, inputs.length)));
  });
}

function runNow(
  op: string,
  inputs: readonly (Handle | Feed)[],
  attributes: Attributes | undefined,
  entry: Entry,
): Handle[] {
  const { engine } = context();
  const key = keyOf(op, attributes);
  if (key !== undefined) {
    let cache = prepared.get(engine);
    if (!cache) {
      cache = new Recent(MOST_OPERATORS, (id) => engine.release(id));
      prepared.set(engine, cache);
    }
    return run(engine, cache.get(key) ?? cache.add(key, prepare(engine, op, attributes)), op, inputs);
  }
  if (Object.values(attributes ?? {}).some((value) => value instanceof Graph)) {
    // Only the executor runs subgraphs.
    const traced = traceFlat([], () => applyOperator(op, inputs, attributes, entry), { name: op });
    try {
      return traced.fn.call(traced.captures);
    } finally {
      disposeTraced(traced);
    }
  }
  const operator = prepare(engine, op, attributes);
  try {
    return run(engine, operator, op, inputs);
  } finally {
    engine.release(operator);
  }
}

function readSize(handle: Handle, axis: number, entry: Entry): Handle {
  return applyOperator('Shape', [handle], { start: axis, end: axis + 1 }, entry)[0];
}

/** One entry of a list of sizes, which may be a handle or the name of a symbolic dimension. */
function sizeOf(item: unknown, entry: Entry): Operand {
  if (item instanceof UnknownSize) return readSize(item.of, item.axis, entry);
  if (typeof item === 'number' || typeof item === 'bigint') return typeLiteral('ConstantOfShape', [item], 0);
  if (typeof item === 'object' && item !== null) {
    const [integers] = applyOperator('Cast', [item as Operand], { to: 'int64' }, entry);
    return applyOperator('Reshape', [integers, -1], undefined, entry)[0];
  }
  for (let trace = activeTrace(); trace && typeof item === 'string'; trace = trace.parent) {
    for (const input of trace.inputs) {
      const start = input.kind ? -1 : (input.type.shape?.indexOf(item) ?? -1);
      if (start >= 0) return readSize(input, start, entry);
    }
  }
  throw invalid(`a size is ${describe(item)}: expected a number, a symbol of the signature, or a part of ops.shape()`);
}

/** Whether it takes operators to make one value of it: an unknown size, or an array that holds more than numbers. */
function isComposite(op: string, input: Operand, index: number): boolean {
  if (!Array.isArray(input)) return input instanceof UnknownSize;
  if (!takesSizes(op, index)) return !isLiteral(input);
  return input.some((item) => typeof item === 'string' || typeof item === 'object');
}

function compose(op: string, operands: readonly Operand[], index: number, entry: Entry): Operand {
  const input = operands[index];
  if (takesSizes(op, index)) {
    const sizes = Array.from<unknown>(Array.isArray(input) ? input : [input]).map((item) => sizeOf(item, entry));
    return applyOperator('Concat', sizes, { axis: 0 }, entry)[0];
  }
  if (Array.isArray(input)) return applyOperator('SequenceConstruct', input, undefined, entry)[0];
  // It gets the type that a number would.
  const withNumber = operands.map((operand, i) => (i === index ? 0 : operand));
  const [size] = applyOperator('Squeeze', [sizeOf(input, entry)], undefined, entry);
  return applyOperator('Cast', [size], { to: typeLiteral(op, withNumber, index).dtype }, entry)[0];
}

/** @internal `entry` is the public function that the user called. */
export function applyOperator(
  op: string,
  operands: readonly Operand[],
  attributes: Attributes | undefined,
  entry: Entry,
): Handle[] {
  if (operands.some((input, i) => isComposite(op, input, i))) {
    const plain = (input: Operand, i: number): Operand =>
      isComposite(op, input, i) ? compose(op, operands, i, entry) : input;
    return scope(() => applyOperator(op, operands.map(plain), attributes, entry));
  }
  const inputs = operands.map((input, i) => {
    if (input instanceof Handle) return input;
    return isLiteral(input) ? typeLiteral(op, operands, i) : ((input ?? null) as Feed);
  });
  while (inputs.length > 1 && inputs.at(-1) === null) inputs.pop();
  const trace = activeTrace();
  return trace
    ? trace.addNode({ op, ...readAttributes(op, attributes), entry }, inputs)
    : runNow(op, inputs, attributes, entry);
}

/** Runs any operator by its ONNX name, with its domain before it unless that is the default one. */
export function apply(op: string, inputs: readonly Operand[], attributes?: Attributes): Handle[] {
  return applyOperator(checkName(op, 'the operator'), checkList(inputs, 'inputs'), attributes, apply);
}

/** The same value, through which no gradient flows. */
export function stopGradient(x: Operand): Handle {
  return applyOperator('weftnn.StopGradient', [x], undefined, stopGradient)[0];
}

function operator(op: string, isList: boolean): Entry {
  const entry = (...args: unknown[]): Handle | Handle[] => {
    const attributes = isAttributes(args.at(-1)) ? (args.pop() as Attributes) : undefined;
    const results = applyOperator(op, args as Operand[], attributes, entry);
    return isList || results.length > 1 || attributes?.outputs ? results : results[0];
  };
  return entry;
}

/** @internal A member of `ops` that usually has one output. */
export function one<Least extends number, Most extends number, Name extends string = never>(
  op: string,
): Operator<Least, Most, Name, Handle> {
  return operator(op, false) as Operator<Least, Most, Name, Handle>;
}

/** @internal A member of `ops` that returns an array. */
export function many<Least extends number, Most extends number, Name extends string = never>(
  op: string,
): Operator<Least, Most, Name, Handle[]> {
  return operator(op, true) as Operator<Least, Most, Name, Handle[]>;
}
