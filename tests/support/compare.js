// Comparisons of tensors and of values that hold them. They throw plain errors, so they work with or without Jest.
import { dtypeInfo, isTensor, storageLength, valuesOf } from './dtypes.js';

const { abs } = Math;
const { isFinite: finite, isNaN: nan } = Number;

const DEFAULT_TOLERANCES = {
  float32: { rtol: 1e-4, atol: 1e-5 },
  float64: { rtol: 1e-9, atol: 1e-10 },
  float16: { rtol: 2 ** -9, atol: 2 ** -10 },
  bfloat16: { rtol: 2 ** -6, atol: 2 ** -7 },
};

const isMap = (value) => value?.[Symbol.toStringTag] === 'Map';

function describe(value) {
  if (isTensor(value)) return `${value.dtype} [${value.shape.join(', ')}]`;
  if (Array.isArray(value)) return `a sequence of ${value.length}`;
  if (isMap(value)) return `a map with the keys ${[...value.keys()].map(describe).sort()}`;
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'string') return JSON.stringify(value);
  return typeof value === 'object' && value ? `{ ${Object.keys(value).sort().join(', ')} }` : String(value);
}

function isClose(actual, expected, rtol, atol) {
  if (actual === expected || (nan(actual) && nan(expected))) return true;
  return finite(expected) && abs(actual - expected) <= atol + rtol * abs(expected);
}

/** The largest finite magnitude in a tensor. */
export function scaleOf(tensor) {
  let scale = 0;
  for (const value of valuesOf(tensor)) if (finite(value) && abs(value) > scale) scale = abs(value);
  return scale;
}

function coordinates(index, shape) {
  const result = [];
  for (let axis = shape.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
    result.unshift(rest % shape[axis]);
  }
  return result.join(', ');
}

function tensorDifference(actual, expected, options) {
  const length = storageLength(expected);
  if (actual.data.length !== length) return `data has length ${actual.data.length}, expected ${length}`;
  const given = typeof options === 'function' ? options(expected) : options;
  const defaults = DEFAULT_TOLERANCES[expected.dtype] ?? { rtol: 0, atol: 0 };
  const { float } = dtypeInfo(expected.dtype);
  const rtol = float ? (given.rtol ?? defaults.rtol) : 0;
  const atol = float ? (given.atol ?? defaults.atol) : (given.integerAtol ?? 0);
  const [got, want] = [valuesOf(actual), valuesOf(expected)];
  let wrong = 0;
  let first = -1;
  let largest = 0;
  for (let i = 0; i < want.length; i++) {
    if (isClose(got[i], want[i], rtol, atol)) continue;
    if (wrong++ === 0) first = i;
    if (typeof want[i] === 'number') largest = Math.max(largest, abs(got[i] - want[i]));
  }
  if (wrong === 0) return undefined;
  const where = `at [${coordinates(first, expected.shape)}] got ${describe(got[first])}, expected ${describe(want[first])}`;
  const tolerance = float ? ` by up to ${largest.toPrecision(3)} (rtol ${rtol}, atol ${atol})` : '';
  return `${wrong} of ${want.length} elements of ${describe(expected)} differ${tolerance}; ${where}`;
}

function compare(actual, expected, options, path) {
  const fail = (problem) => {
    throw new Error(path ? `${path}: ${problem}` : problem);
  };
  if (typeof expected === 'number' && typeof actual === 'number') {
    const scalar = (value) => ({ dtype: 'float32', shape: [], data: [value] });
    return compare(scalar(actual), scalar(expected), options, path);
  }
  if (describe(actual) !== describe(expected)) fail(`got ${describe(actual)}, expected ${describe(expected)}`);
  if (isTensor(expected)) {
    const problem = tensorDifference(actual, expected, options);
    if (problem) fail(problem);
  } else if (isMap(expected)) {
    for (const [key, value] of expected) compare(actual.get(key), value, options, `${path}[${describe(key)}]`);
  } else if (typeof expected === 'object' && expected) {
    for (const [key, value] of Object.entries(expected))
      compare(actual[key], value, options, path ? `${path}.${key}` : key);
  }
}

/**
 * Throws unless the values have the same structure, dtypes and shapes, and |actual - expected| <= atol + rtol |expected|.
 * NaN matches only NaN. The tolerances are for floats, with defaults by dtype; integers must be equal, or within
 * `integerAtol`. `options` may be a function of each expected tensor.
 */
export function expectClose(actual, expected, options = {}) {
  compare(actual, expected, options, '');
}

/** As `expectClose`, with the error measured against each tensor's largest magnitude: right for long sums. */
export function expectCloseToScale(actual, expected, tolerance = 1e-4) {
  expectClose(actual, expected, (tensor) => ({ rtol: 0, atol: tolerance * scaleOf(tensor) }));
}
