// Kokoro sums a phase over the whole sentence, so rounding moves single samples. Its length and loudness hold.
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';

const loudness = (samples) => Math.sqrt(samples.reduce((sum, value) => sum + value * value, 0) / samples.length);
const fifths = (samples) =>
  [0, 1, 2, 3, 4].map((i) => loudness(samples.subarray((samples.length * i) / 5, (samples.length * (i + 1)) / 5)));

export function expectSameSound(actual, expected) {
  expectClose(actual.length, expected.length, { rtol: 0.01 });
  expectClose(loudness(actual), loudness(expected), { rtol: 0.05 });
  expectCloseToScale(tensorOf(fifths(actual)), tensorOf(fifths(expected)), 0.1);
}
