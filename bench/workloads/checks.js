// How a runtime's outputs are judged. Each check takes them and native onnxruntime's, and throws if they disagree.
import { expectSameSound } from '../../tests/models/sound.js';
import { expectCloseToScale } from '../../tests/support/compare.js';

export const within = (tolerance) => (actual, expected) => expectCloseToScale(actual, expected, tolerance);

export const sameSound = (actual, expected) => expectSameSound(actual.waveform.data, expected.waveform.data);

const MOST_ERROR_OVER_NATIVE = 1.3;

const distance = (a, b) => Math.sqrt(a.reduce((sum, value, i) => sum + (value - b[i]) ** 2, 0));

/**
 * A deep model with 8-bit activations spreads a last bit until single elements differ widely, even between two builds
 * of onnxruntime. So its outputs must be about as near to the float model's as native onnxruntime's are.
 */
export const asNearTo = (unquantized) => (actual, expected) => {
  for (const [name, { shape, data }] of Object.entries(unquantized)) {
    if (String(actual[name].shape) !== String(shape))
      throw new Error(`${name}: got the shape [${actual[name].shape}], expected [${shape}]`);
    const ratio = distance(actual[name].data, data) / distance(expected[name].data, data);
    if (!(ratio <= MOST_ERROR_OVER_NATIVE))
      throw new Error(`${name}: ${ratio.toFixed(2)} times as far from the float model's as native onnxruntime's`);
  }
};
