// A case is [operator, inputs, attributes?, options?]; see ../finite-differences.js for the options.
// An input is a shape, for random floats in [-1, 1) that get a gradient, or one of these, or null.
import { tensorOf } from '../../support/dtypes.js';

/** Random floats in a range. */
export const within = (min, max, shape) => ({ shape, min, max });
export const positive = (shape) => within(0.5, 2, shape);
/** These very floats. */
export const at = (values, shape = [values.length]) => ({ shape, values });
/** Floats of the case's type that get no gradient. */
export const fixed = (input) => ({ ...(Array.isArray(input) ? { shape: input } : input), fixed: true });

export const ints = (values, shape, dtype = 'int64') => tensorOf(values, shape ?? [values.length], dtype);
export const int = (value, dtype) => ints([value], [], dtype);
export const int32s = (values, shape) => ints(values, shape, 'int32');
export const bools = (values, shape) => ints(values, shape, 'bool');
export const float32s = (values, shape) => ints(values, shape, 'float32');

/** The cases that `make` gives for each of the space-separated words. */
export const forEach = (words, make) => words.split(' ').flatMap(make);
