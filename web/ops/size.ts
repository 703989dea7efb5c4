import { invalid } from '../base/error.js';
import type { ValueType } from '../model/graph/types.js';
import type { Handle } from './handle.js';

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

/** @internal A type that a user wrote, which may have been given the shape of a traced handle. */
export function plainType<T extends ValueType>(type: T): T {
  if (!Array.isArray(type.shape)) return type;
  return { ...type, shape: type.shape.map((size: unknown) => (size instanceof UnknownSize ? size.symbol : size)) };
}
