// Checks weftnn against native onnxruntime.
import { expectClose, expectCloseToScale } from './compare.js';
import { runNative } from './native.js';
import { operatorModel } from './onnx.js';
import { runWeft } from './weft.js';

export { EXACT_INT8, loadNative, runNative } from './native.js';
export { loadWeft, runWeft } from './weft.js';

/** Runs `body`, and puts `context` before the message of whatever it throws. */
export async function inContext(context, body) {
  try {
    return await body();
  } catch (cause) {
    throw new Error(`${context}: ${cause.message}`, { cause });
  }
}

/**
 * Runs a model with and without optimisation, and compares each with onnxruntime. Returns the optimised results.
 * Options are those of `expectClose`, or `scale` for `expectCloseToScale`; `load` and `native` go to the two runtimes.
 */
export async function checkModel(bytes, feeds, { scale, load, native, ...tolerances } = {}) {
  const expected = await inContext('onnxruntime', () => runNative(bytes, feeds, native));
  const check = (optimize) =>
    inContext(`optimize: ${optimize}`, async () => {
      const actual = await runWeft(bytes, feeds, { ...load, optimize });
      if (scale === undefined) expectClose(actual, expected, tolerances);
      else expectCloseToScale(actual, expected, scale);
      return actual;
    });
  await check(false);
  return check(true);
}

/** `checkModel` for the model that `operatorModel` makes. Returns the outputs as a list. */
export async function checkOp(op, inputs, attrs = {}, { outputs, opset, constants, ...options } = {}) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, { outputs, opset, constants });
  const shapes = inputs.map((input) => (input ? `${input.dtype} [${input.shape}]` : 'none')).join(', ');
  const settings = JSON.stringify(attrs, (key, value) => {
    if (key === 'data' || key === 'rawData') return undefined;
    return typeof value === 'bigint' ? String(value) : value;
  });
  return Object.values(await inContext(`${op}(${shapes}) ${settings}`, () => checkModel(bytes, feeds, options)));
}
