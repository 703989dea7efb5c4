// Results that are exact by definition, and that models compare or take roots of.
import { build, named, op } from '../passes/expressions.js';
import { tensorOf } from '../support/onnx.js';
import { checkModel, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { structured } from './inputs.js';
import { checkPhase, PHASE_CASES } from './phase.js';

const { Add, Conv, DequantizeLinear, Div, Equal, MatMul, Mul, Sqrt } = op;
const EXACT = { rtol: 0, atol: 0 };
const random = rng(5);

const filled = (shape, value, dtype) => tensorOf(Array(shape.reduce((a, b) => a * b)).fill(value), shape, dtype);

function check(results, x, options = EXACT) {
  const { bytes, feeds } = build(results, { x: x.shape }, { feeds: { x } });
  return checkModel(bytes, feeds, options);
}

describe.each([
  ['an image', [1, 32, 24, 24], [32, 32, 3, 3], { pads: [1, 1, 1, 1] }],
  ['a line', [1, 32, 200], [32, 32, 5], { pads: [4, 0] }],
])('along %s', (_, shape, filters, attributes) => {
  const input = (structure) => structured(random, structure, shape, [2, 3]);
  const taps = filters.slice(1).reduce((a, b) => a * b);

  test('weights of 1 count a mask, as in a partial convolution', async () => {
    const count = Conv('x', filled(filters, 1), attributes);
    const { holes } = await check([count, named('holes', Equal(count, 0))], input('a mask'));
    expect(holes.data).toContain(1);
  });

  test('so do whole weights of both signs', () => {
    const weights = tensorOf(Array.from(random.tensor(filters, 'int8').data), filters);
    return check(Conv('x', weights, attributes), input('a mask'));
  });

  test('the share of a window that a mask covers reaches 1', async () => {
    const { share } = await check(
      named('share', Div(Conv('x', filled(filters, 1), attributes), taps)),
      input('a mask'),
    );
    expect(share.data).toContain(1);
  });

  test('the energy of a patch of zeros is its epsilon', async () => {
    const energy = Sqrt(Add(Conv(Mul('x', 'x'), filled(filters, 1), attributes), 1e-8));
    const { y } = await check(named('y', energy), input('a patch of zeros'), { rtol: 1e-5, atol: 0 });
    expect(Math.min(...y.data)).toBeCloseTo(1e-4, 9);
  });

  test('a window of zeros gives the bias', async () => {
    const x = input('a patch of zeros');
    const bias = random.tensor([32]);
    const results = [
      named('y', Conv('x', random.tensor(filters), bias, attributes)),
      named('read', Conv(op.Abs('x'), filled(filters, 1), attributes)),
    ];
    const { y, read } = await check(results, x, { scale: 2e-5 });
    const pixels = y.data.length / 32;
    const empty = [...y.data.keys()].filter((index) => read.data[index] === 0);
    expect(empty.length).toBeGreaterThan(0);
    expect(empty.filter((index) => y.data[index] !== bias.data[Math.floor(index / pixels)])).toEqual([]);
  });
});

test.each([1, 9])('quantised weights of 1 count a mask of %d rows', async (rows) => {
  const x = random.tensor([rows, 700], 'bool');
  const mask = tensorOf(Array.from(x.data), x.shape);
  await check(MatMul('x', DequantizeLinear(filled([700, 8], 1, 'int8'), 1)), mask);
});

test('a statically quantised product does not wrap where the float one would not', async () => {
  const depth = 40_000;
  const levels = DequantizeLinear(op.Cast('x', { to: 2 }), 1);
  const { bytes, feeds } = build(
    named('y', MatMul(levels, DequantizeLinear(filled([depth, 2], 255, 'uint8'), 1))),
    { x: [1, depth] },
    { feeds: { x: filled([1, depth], 255) } },
  );
  expect((await runWeft(bytes, feeds)).y.data[0] / (255 * 255 * depth)).toBeCloseTo(1, 3);
});

test.each([3, 7, 41])('the average of %d ones is 1', (size) =>
  check(op.AveragePool('x', { kernel_shape: [size] }), filled([1, 2, 64], 1)),
);

test('attention over values near the largest float does not overflow', async () => {
  const feeds = { q: filled([1, 12, 4], 0), k: filled([1, 4, 20], 0), v: filled([1, 20, 4], 1e38) };
  const { bytes } = build(MatMul(op.Softmax(MatMul('q', 'k')), 'v'), feeds, { feeds });
  await checkModel(bytes, feeds, { rtol: 1e-5 });
});

test.each(PHASE_CASES)('in %s, a negative real bin has the phase that PyTorch gives it', (_, to, length) =>
  checkPhase(to, length),
);
