// Nearest Resize against ONNX's formulas in exact fractions. onnxruntime is an oracle only where float32 is exact too.
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const random = rng(26);
const int64 = (values) => tensorOf(values, undefined, 'int64');
const range = (length) => Array.from({ length }, (_, i) => i);
const ROUNDINGS = ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'];

// A fraction is a pair of BigInts, the second positive.
const ratio = (numerator, denominator = 1) => [BigInt(numerator), BigInt(denominator)];
const add = ([a, b], [c, d]) => [a * d + c * b, b * d];
const sub = (x, [c, d]) => add(x, [-c, d]);
const mul = ([a, b], [c, d]) => [a * c, b * d];
const div = (x, [c, d]) => mul(x, [d, c]);
const floor = ([a, b]) => Number(a / b - (a % b < 0n ? 1n : 0n));
const ceil = ([a, b]) => -floor([-a, b]);
const HALF = ratio(1, 2);
const ROI = [ratio(1, 10), ratio(7, 10)];

const halfPixel = ({ x, scale }) => sub(div(add(x, HALF), scale), HALF);
const SOURCES = {
  asymmetric: ({ x, scale }) => div(x, scale),
  half_pixel: halfPixel,
  pytorch_half_pixel: (at) => (at.output > 1 ? halfPixel(at) : ratio(0)),
  half_pixel_symmetric(at) {
    const adjustment = div(ratio(at.output), mul(at.scale, ratio(at.input)));
    return add(mul(ratio(at.input, 2), sub(ratio(1), adjustment)), halfPixel(at));
  },
  tf_half_pixel_for_nn: ({ x, scale }) => div(add(x, HALF), scale),
  align_corners: ({ x, input, output }) => (output > 1 ? mul(x, ratio(input - 1, output - 1)) : ratio(0)),
  tf_crop_and_resize({ x, input, output }) {
    const share = output > 1 ? div(x, ratio(output - 1)) : HALF;
    return mul(add(ROI[0], mul(share, sub(ROI[1], ROI[0]))), ratio(input - 1));
  },
};
const ROUND = {
  round_prefer_floor: (source) => ceil(sub(source, HALF)),
  round_prefer_ceil: (source) => floor(add(source, HALF)),
  floor,
  ceil,
};

/** The indices that are picked from `input` elements. `target` is Resize's last inputs. */
async function picked(input, target, transform, nearest_mode) {
  const roi = transform === 'tf_crop_and_resize' ? tensorOf([0.1, 0.7]) : null;
  const attrs = { coordinate_transformation_mode: transform, nearest_mode };
  const [y] = await runOperator('Resize', [tensorOf(range(input)), roi, ...target], attrs);
  return Array.from(y.data);
}

function exactly(input, output, scale, transform, rounding) {
  return range(output).map((x) => {
    const index = ROUND[rounding](SOURCES[transform]({ x: ratio(x), input, output, scale }));
    return Math.min(Math.max(index, 0), input - 1);
  });
}

test('from 26 to 64, element 32 is 13, as in PyTorch', async () => {
  for (const target of [[null, int64([64])], [tensorOf([64 / 26])]]) {
    expect((await picked(26, target, 'asymmetric', 'floor')).slice(30, 35)).toEqual([12, 12, 13, 13, 13]);
  }
});

describe.each(Object.keys(SOURCES))('%s', (transform) => {
  test.each(ROUNDINGS)('%s by sizes', async (rounding) => {
    // A common factor makes positions meet elements, and the points between them.
    const sharing = (factor) => [factor * random.int(1, 30), factor * random.int(1, 30)];
    for (const [input, output] of [[26, 64], [20, 6], [7, 1], [1, 5], ...[2, 2, 3, 6, 10, 14, 22].map(sharing)]) {
      const expected = exactly(input, output, ratio(output, input), transform, rounding);
      expect(await picked(input, [null, int64([output])], transform, rounding)).toEqual(expected);
    }
  });

  test.each(ROUNDINGS)('%s by scales', async (rounding) => {
    for (const [p, q] of [
      [3, 10],
      [3, 5],
      [7, 10],
      [6, 5],
      [13, 10],
      [1, 3],
      [32, 13],
      [41, 1],
      [160, 441],
    ]) {
      const input = random.int(4, 4 * q + 4);
      const actual = await picked(input, [tensorOf([p / q])], transform, rounding);
      expect(actual).toEqual(exactly(input, actual.length, ratio(p, q), transform, rounding));
    }
  });

  test.each(ROUNDINGS)('%s by powers of two, as onnxruntime', async (nearest_mode) => {
    const roi = transform === 'tf_crop_and_resize' ? tensorOf([0, 0, 0.25, 0, 1, 1, 0.75, 1]) : tensorOf([]);
    const inputs = [random.tensor([1, 2, 10, 6]), roi, tensorOf([1, 1, 0.5, 4])];
    // Opset 13 dropped this mode.
    const opset = transform === 'tf_half_pixel_for_nn' ? 12 : undefined;
    await checkOp('Resize', inputs, { coordinate_transformation_mode: transform, nearest_mode }, { opset });
  });
});

test('a scale stays exact along a long signal', async () => {
  const actual = await picked(441_000, [tensorOf([160 / 441])], 'asymmetric', 'floor');
  expectClose(tensorOf(actual), tensorOf(range(160_000).map((x) => Math.floor((x * 441) / 160))), { rtol: 0, atol: 0 });
});

test('a policy that keeps the aspect ratio is exact', async () => {
  const attrs = {
    keep_aspect_ratio_policy: 'not_smaller',
    coordinate_transformation_mode: 'asymmetric',
    nearest_mode: 'floor',
  };
  const [y] = await runOperator('Resize', [tensorOf(range(26), [26, 1]), null, null, int64([64, 1])], attrs);
  expect(Array.from(y.data)).toEqual(exactly(26, 64, ratio(64, 26), 'asymmetric', 'floor').flatMap((i) => [i, i]));
});
