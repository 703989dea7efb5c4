// For operators that onnxruntime has only in float32, and for what an operator must refuse.
import { expectClose } from './compare.js';
import { operatorModel, tensorOf } from './onnx.js';
import { runNative, runWeft } from './oracle.js';

/** Runs one operator in weftnn alone, and returns its outputs as a list. */
export async function runOperator(op, inputs, attrs, { load, ...options } = {}) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return Object.values(await runWeft(bytes, feeds, load));
}

const widen = (tensor) => (tensor?.dtype === 'float32' ? tensorOf(tensor.data, tensor.shape, 'float64') : tensor);

/** Runs the operator with its float32 inputs as float64, but for those in `narrow`, against the float32 oracle. */
export async function checkAsFloat64(op, inputs, attrs, { narrow = [], ...options } = {}) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  const expected = Object.values(await runNative(bytes, feeds)).map(widen);
  const wide = inputs.map((input, i) => (narrow.includes(i) ? input : widen(input)));
  expectClose(await runOperator(op, wide, attrs, options), expected, { rtol: 1e-4, atol: 1e-5 });
}
