import type { ValueType } from '../base/types.js';
import { UnknownSize } from './handle.js';

/** @internal A type that a user wrote, which may have been given the shape of a traced handle. */
export function plainType<T extends ValueType>(type: T): T {
  if (!Array.isArray(type.shape)) return type;
  return { ...type, shape: type.shape.map((size: unknown) => (size instanceof UnknownSize ? size.symbol : size)) };
}
