// Generated from the registry by scripts/operator-docs.mjs.
import type { DType } from '../base/dtypes.js';

/** @internal `data` is the type of the operator's other data, and `sizes` is int64, but always a list. */
export type InputType = DType | 'data' | 'sizes';

/** @internal An operator or an input that is not listed takes `data`. */
// biome-ignore format: one line for each operator.
export const INPUT_TYPES = new Map<string, readonly InputType[]>([
]);
