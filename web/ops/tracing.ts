// Records what a JavaScript function does with its arguments, as a graph in the engine.

import { invalid, WeftError } from '../base/error.js';
import { checkTensor, type Feed, type TensorLike, tensor } from '../base/tensor.js';
import type { ValueType } from '../base/types.js';
import type { TracedValue } from '../engine/records.js';
import { decodeType, encodeType } from '../engine/types.js';
import { pushTensors } from '../engine/values.js';
import type { NodeOptions } from '../model/graph/graph.js';
import { encodeAttributes } from '../model/graph/graph.js';
import { callEngine, context } from './context.js';
import { Handle, hold, pushOperand } from './handle.js';
import type { Owned } from './owned.js';
import { addSite, type Entry, locate, type Origin } from './sites.js';
import { isTensorLike, type Leaf } from './structure.js';

// As the engine's kMaxNesting and kMaxRank.
const DEEPEST = 64;
const MOST_SIZES = 12;

/** @internal A graph attribute. `captures` are bound to the function's last inputs, as in a branch or a loop's body. */
export interface Subgraph {
  name: string;
  fn: Owned;
  captures?: readonly Handle[];
}

/** @internal */
export interface NodeRequest {
  op: string;
  attributes?: NodeOptions['attributes'];
  /** By default, as many as the operator usually has. */
  outputs?: number;
  subgraphs?: readonly Subgraph[];
  entry: Entry;
  callee?: Origin;
}

/** @internal */
export interface TraceSettings {
  name: string;
  /** Makes constants of the tensors that the function captures. Otherwise they become inputs, after its own. */
  snapshot?: boolean;
  /** Its nodes belong to the function around it, as those of a branch do. */
  inline?: boolean;
}

let active: Trace | undefined;

/** @internal */
export function activeTrace(): Trace | undefined {
  return active;
}

/** Made from a bare number or a list of them, so part of the program rather than its data. */
const literals = new WeakSet<object>();

/** @internal */
export function literal<T extends TensorLike>(value: T): T {
  if (active) literals.add(value);
  return value;
}

/** @internal */
export function leafValue(leaf: Leaf): Handle | TensorLike {
  return typeof leaf === 'object' ? leaf : literal(tensor(leaf));
}

/** @internal */
export function typeOfLeaf(leaf: Leaf, what = 'an argument'): ValueType {
  if (leaf instanceof Handle) return leaf.type;
  if (typeof leaf === 'number' || typeof leaf === 'bigint') return typeOfLeaf(tensor(leaf));
  checkTensor(leaf, what);
  return { dtype: leaf.dtype, shape: [...leaf.shape] };
}

/** Shapes and axes must be constants for the shapes that follow from them to be known. */
function mayHoldSizes({ dtype, shape }: ValueType): boolean {
  return (dtype === 'int64' || dtype === 'int32') && !!shape && shape.length <= 1 && !(Number(shape[0]) > MOST_SIZES);
}

function copyOf({ dtype, shape, data }: TensorLike): TensorLike {
  // A Buffer's slice() would share its memory.
  return { dtype, shape: [...shape], data: Array.isArray(data) ? [...data] : Uint8Array.prototype.slice.call(data) };
}

function isSame(a: TensorLike, b: TensorLike): boolean {
  const [x, y] = [a.data, b.data] as ArrayLike<unknown>[];
  if (a.dtype !== b.dtype || `${a.shape}` !== `${b.shape}` || x.length !== y.length) return false;
  for (let i = 0; i < x.length; i++) if (!Object.is(x[i], y[i])) return false;
  return true;
}

/** @internal A graph under construction. */
export class Trace {
  readonly name: string;
  readonly origin: Origin;
  readonly parent = active;
  /** What the inputs after the function's own must be given: values of outer traces, and handles that this one owns. */
  readonly captures: Handle[] = [];
  readonly inputs: Handle[] = [];
  readonly #depth: number;
  readonly #snapshot: boolean;
  readonly #id: number;
  readonly #outer = new Map<object, { id: number; copy?: TensorLike }>();

  constructor({ name, snapshot = false, inline }: TraceSettings) {
    this.#depth = active ? active.#depth + 1 : 1;
    if (this.#depth > DEEPEST) {
      throw new WeftError('limit', `"${name}" is traced inside more than ${DEEPEST} functions: does one call itself?`);
    }
    this.name = name;
    this.origin = inline && active ? active.origin : { name, sites: [] };
    this.#snapshot = snapshot;
    this.#id = callEngine((native) => native.beginTrace(name));
  }

  addInput(type: ValueType): Handle {
    const json = JSON.stringify(encodeType(type));
    const input = this.#handle(callEngine((native) => native.traceInput(this.#id, json)));
    this.inputs.push(input);
    return input;
  }

  addNode(node: NodeRequest, operands: readonly (Handle | Feed)[]): Handle[] {
    const { op, attributes, outputs = 0, subgraphs = [], entry, callee } = node;
    const inputs = operands.map((operand, i) =>
      operand === null ? -1 : this.#valueOf(operand, `input ${i} of ${op}`),
    );
    const graphs = subgraphs.map(({ name, fn, captures = [] }) => ({
      name,
      fn: fn.id,
      captures: captures.map((capture) => this.#valueOf(capture, 'a captured value')),
    }));
    const tensors: TensorLike[] = [];
    const encoded = encodeAttributes(context().engine, attributes, tensors);
    const name = addSite(this.origin, callee?.name ?? op, entry, callee);
    const request = { op, name, inputs, outputs, attributes: encoded, subgraphs: graphs };
    try {
      return callEngine(
        (native) => native.traceNode(this.#id, request),
        (engine) => pushTensors(engine, tensors),
      ).map(this.#handle);
    } catch (error) {
      throw this.#locate(error, name);
    }
  }

  /** Returns the number of a new weft::Function, which the caller must release. */
  finish(results: readonly (Handle | Feed)[]): number {
    const outputs = results.map((result) => this.#valueOf(result, `a result of ${this.name}`));
    return callEngine((native) => native.finishTrace(this.#id, outputs));
  }

  /** Makes this the active trace while `body` runs, and then frees it. */
  record<T>(body: () => T): T {
    active = this;
    try {
      return body();
    } catch (error) {
      for (const capture of this.captures) capture.dispose();
      throw error;
    } finally {
      active = this.parent;
      context().engine.release(this.#id);
    }
  }

  readonly #handle = ({ id, type }: TracedValue): Handle => new Handle(id, decodeType(type), this);

  /** The functions around this one have no call nodes yet, so they are named without a place. */
  #locate(error: unknown, node: string): unknown {
    const located = locate(error, this.origin, node);
    for (let inner: Trace = this; inner.parent && located instanceof WeftError; inner = inner.parent) {
      if (inner.parent.origin !== inner.origin) located.message += `\n  in ${inner.parent.origin.name}`;
    }
    return located;
  }

  #valueOf(operand: Handle | Feed, what: string): number {
    if (operand instanceof Handle && operand.trace === this) return operand.id;
    if (operand instanceof Handle && operand.disposed) throw new WeftError('disposed', `${what} was disposed`);
    const earlier = this.#outer.get(operand as object);
    // A plain tensor may have been refilled since.
    if (earlier && (!earlier.copy || isSame(earlier.copy, operand as TensorLike))) return earlier.id;
    const id = this.#capture(operand, what);
    if (operand instanceof Handle) this.#outer.set(operand, { id });
    else if (isTensorLike(operand)) this.#outer.set(operand, { id, copy: copyOf(operand) });
    return id;
  }

  #capture(operand: Handle | Feed, what: string): number {
    if (operand instanceof Handle && operand.trace) {
      let outer = this.parent;
      while (outer && outer !== operand.trace) outer = outer.parent;
      if (!outer)
        throw invalid(`${what} is a value of "${operand.trace.name}", whose trace has ended: return it instead`);
      this.captures.push(operand);
    } else if (this.#snapshot || literals.has(operand as object) || mayHoldSizes(operand as ValueType)) {
      return callEngine(
        (native) => native.traceConstant(this.#id),
        (engine) => pushOperand(engine, operand, what),
      );
    } else {
      this.captures.push(hold(operand, what).keep());
    }
    return this.addInput((this.captures.at(-1) as Handle).type).id;
  }
}
