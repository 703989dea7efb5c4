// Values that stay in the engine, and who frees them.
import { DTYPES_BY_CODE, type DType } from '../base/dtypes.js';
import { invalid, WeftError } from '../base/error.js';
import { checkFunction } from '../base/options.js';
import type { Feed, Tensor, Value } from '../base/tensor.js';
import type { ValueType } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import type { Engine } from '../engine/engine.js';
import { MAILBOX } from '../engine/native.js';
import { decodeType } from '../engine/types.js';
import { KIND, mailboxShape, popValue, pushValue } from '../engine/values.js';
import { callEngine, checkEngine, context } from './context.js';

/** @internal All that a handle knows of the trace that made it. */
export interface TraceIdentity {
  readonly name: string;
}

/** The handles made in each open scope, the innermost last. */
const scopes: Handle[][] = [];

function release(engine: Engine, id: number): void {
  engine.handleCount--;
  engine.release(id);
}

// Only handles outside any scope are registered: the registry is emptied between tasks, so a long loop would fill it.
const forgotten = new FinalizationRegistry<[Engine, number]>(([engine, id]) => release(engine, id));

/**
 * A value in the engine, which never changes. While a function is traced, it stands for a value to come: that has a
 * type but no elements, and a size that is not known can be given to operators, but throws if used as a number.
 */
export class Handle {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Absent for a tensor. */
  declare readonly kind?: 'sequence' | 'map';
  readonly #type: ValueType;
  readonly #engine: Engine;
  readonly #trace: TraceIdentity | undefined;
  readonly #id: number;
  #state: 'scoped' | 'registered' | 'disposed' = 'scoped';

  /** @internal `id` is that of an object of the engine or, with `trace`, of a value in its graph. */
  constructor(id: number, type: ValueType, trace?: TraceIdentity) {
    this.dtype = type.dtype as DType;
    const sizes = trace
      ? type.shape?.map((size, axis) => (typeof size === 'number' ? size : new UnknownSize(this, axis, size)))
      : type.shape;
    this.shape = Object.freeze(sizes) as readonly number[];
    if (type.kind) this.kind = type.kind;
    this.#type = type;
    this.#engine = context().engine;
    this.#trace = trace;
    this.#id = id;
    if (trace) return;
    this.#engine.handleCount++;
    this.adopt();
  }

  /** @internal */
  get type(): ValueType {
    return this.#type;
  }

  /** @internal The trace whose value this stands for, if any. */
  get trace(): TraceIdentity | undefined {
    return this.#trace;
  }

  /** @internal */
  get id(): number {
    if (this.#state === 'disposed') throw new WeftError('disposed', 'the handle was disposed');
    checkEngine(this.#engine, 'the handle');
    return this.#id;
  }

  get disposed(): boolean {
    return this.#state === 'disposed';
  }

  /** A copy, as a plain tensor. A sequence is an array, a map is a Map, and an empty optional is null. */
  read<T extends Value = Tensor>(): T {
    const engine = this.#engine;
    return engine.enter(() => {
      pushOperand(engine, this, 'the handle');
      return popValue(engine) as T;
    });
  }

  /** @internal Arithmetic would give NaN, and a comparison such as `i < n` would be false, without a word. */
  valueOf(): never {
    const remedy = this.#trace ? 'use ops, cond or whileLoop, or close over the number' : 'use ops, or read() it';
    throw invalid(`a handle is not a JavaScript number: ${remedy}`);
  }

  /** Other handles to the same memory, such as views, stay valid. It may be called twice. */
  dispose(): void {
    if (this.#trace || this.#state === 'disposed') return;
    if (this.#state === 'registered') forgotten.unregister(this);
    this.#state = 'disposed';
    release(this.#engine, this.#id);
  }

  [DISPOSE](): void {
    this.dispose();
  }

  /** @internal Takes it out of its scope, so that it lives until it is disposed or collected. */
  keep(): this {
    if (this.#trace || this.#state !== 'scoped') return this;
    this.#state = 'registered';
    forgotten.register(this, [this.#engine, this.#id], this);
    return this;
  }

  /** @internal Gives it to the innermost scope. */
  adopt(): void {
    if (!scopes.at(-1)?.push(this)) this.keep();
  }

  /** @internal */
  leaveScope(isReturned: boolean): void {
    if (this.#state !== 'scoped') return;
    if (isReturned) this.adopt();
    else this.dispose();
  }
}

/**
 * @internal What a traced handle's `shape` has for a size that only a run knows. Operators take it as they take a number.
 * JavaScript's arithmetic would make NaN of a symbol and 0 of null, so this refuses to be a number.
 */
export class UnknownSize {
  readonly #of: Handle;
  readonly axis: number;
  readonly symbol: string | null;

  constructor(of: Handle, axis: number, symbol: string | null) {
    this.#of = of;
    this.axis = axis;
    this.symbol = symbol;
  }

  get of(): Handle {
    return this.#of;
  }

  /** A typed array's constructor would take an object with no length for an empty list. */
  get length(): never {
    return this.valueOf();
  }

  /** Keeps it from being taken for attributes, or for a structure of tensors. */
  get [Symbol.toStringTag](): string {
    return 'SymbolicSize';
  }

  valueOf(): never {
    const size = this.symbol === null ? `the size of axis ${this.axis}` : `the size "${this.symbol}"`;
    throw invalid(
      `${size} is not known while "${this.#of.trace?.name}" is traced: compute with ops, which take it as a number`,
    );
  }

  toString(): string {
    return this.symbol ?? '?';
  }
}

/** @internal Puts a value on the engine's stack. A handle's is shared, not copied. */
export function pushOperand(engine: Engine, operand: Handle | Feed, what: string): void {
  if (!(operand instanceof Handle)) {
    pushValue(engine, operand, what);
  } else if (operand.trace) {
    throw invalid(`${what} stands for a value of the traced function "${operand.trace.name}", and has no elements`);
  } else {
    engine.check(engine.native.pushHeld(operand.id));
  }
}

/** @internal Takes `count` values off the engine's stack. */
export function popHandles(engine: Engine, count: number): Handle[] {
  const types: (ValueType | undefined)[] = [];
  const ids: number[] = [];
  while (ids.length < count) {
    ids.push(engine.check(engine.native.holdTop()));
    const { mailbox } = engine;
    const dtype = DTYPES_BY_CODE.get(mailbox[MAILBOX.dtype])?.name;
    types.push(mailbox[MAILBOX.kind] === KIND.tensor ? { dtype, shape: mailboxShape(mailbox) } : undefined);
  }
  // Asking empties the stack, so it comes last.
  return ids.map((id, i) => new Handle(id, types[i] ?? decodeType(callEngine((native) => native.typeOfHeld(id)))));
}

/** Copies a plain value into the engine, so that calls need not. Given a handle, it makes another to the same memory. */
export function hold(value: Handle | Feed, what = 'the value'): Handle {
  const { engine } = context();
  return engine.enter(() => {
    pushOperand(engine, value, what);
    return popHandles(engine, 1)[0];
  });
}

/** Every object that can be reached through arrays, objects, Maps and Sets. */
function reachable(value: unknown): Set<unknown> {
  const found = new Set([value]);
  for (const item of found) {
    if (typeof item !== 'object' || item === null || item instanceof Handle || ArrayBuffer.isView(item)) continue;
    for (const inner of item instanceof Map || item instanceof Set ? item.values() : Object.values(item)) {
      if (typeof inner === 'object') found.add(inner);
    }
  }
  return found;
}

/** Runs `fn`, and frees all the handles made in it but those that it returns or passes to `keep`. */
export function scope<T>(fn: () => T): T {
  checkFunction(fn, 'the argument of scope()');
  const made: Handle[] = [];
  let returned: Set<unknown> | undefined;
  scopes.push(made);
  try {
    const result = fn();
    if (typeof (result as Promise<unknown> | undefined)?.then === 'function') {
      throw invalid('the function given to scope() returned a promise: a scope cannot span an await');
    }
    returned = reachable(result);
    return result;
  } finally {
    scopes.pop();
    for (const handle of made) handle.leaveScope(returned?.has(handle) ?? false);
  }
}

/** Exempts the handles in `value` from their scopes, and returns it. */
export function keep<T>(value: T): T {
  for (const item of reachable(value)) if (item instanceof Handle) item.keep();
  return value;
}

/** Disposes of every handle in nested arrays and objects. */
export function dispose(value: unknown): void {
  for (const item of reachable(value)) if (item instanceof Handle) item.dispose();
}
