// What the tests of the data-moving operators share.
import { operatorModel, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';

export const EXACT = { rtol: 0, atol: 0 };
/** One dtype of each element width. */
export const WIDTHS = ['uint8', 'float16', 'float32', 'int64'];

export const ints = (...values) => tensorOf(values, [values.length], 'int64');
export const scalar = (value, dtype) => tensorOf([value], [], dtype);
export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const shapeOf = (random, rank, sizes = [1, 2, 3, 5, 7]) => times(rank, () => random.pick(sizes));

/** Runs one operator without the oracle, and returns its outputs as a list. */
export async function runOp(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return Object.values(await runWeft(bytes, feeds));
}
