// The shaders, on a device that promises no more than WebGPU does.

import { expectFailure } from '../api/support.js';
import { build, op, withModel } from '../passes/expressions.js';
import { randomModel } from '../passes/random-graphs.js';
import { checkFastPath } from '../structured/check.js';
import { FAST_PATHS } from '../structured/fast-paths.js';
import { checkInfiniteFilter } from '../structured/infinite-filter.js';
import { checkPhase, PHASE_CASES } from '../structured/phase.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { kernelCases } from '../support/kernel-cases.js';
import { tensorOf } from '../support/onnx.js';
import { checkModel, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { ADAPTERS, leftToCpu, onBareDevice } from './support.js';

const onGpu = onBareDevice();

// Shaders give no wide integers, and have the GRU only as PyTorch exports it.
const WITHOUT_SHADERS = {
  'NaN, infinities and values out of range': ['Cast'],
  movement: ['TopK'],
  'integer products over the whole range': ['MatMulInteger', 'ConvInteger'],
  'recurrences and transforms': ['GRU'],
};

test('a static int8 model in QOperator form stays on the GPU', async () => {
  const random = rng(2);
  const zero = (value, dtype = 'uint8') => tensorOf([value], [], dtype);
  const [filters, matrix] = [
    random.tensor([8, 3, 3, 3], 'int8', { min: -60, max: 60 }),
    random.tensor([5, 72], 'int8', { min: -60, max: 60 }),
  ];
  const image = op.QLinearConv(
    'x',
    0.02,
    zero(120),
    filters,
    0.01,
    zero(0, 'int8'),
    0.05,
    zero(100),
    random.tensor([8], 'int32'),
  );
  const pooled = op.Flatten(op.MaxPool(image, { kernel_shape: [2, 2], strides: [2, 2] }));
  const scores = op['com.microsoft.QGemm'](
    pooled,
    0.05,
    zero(100),
    matrix,
    0.01,
    zero(0, 'int8'),
    random.tensor([5], 'int32'),
    { transB: 1 },
  );
  const feeds = { x: random.tensor([2, 3, 8, 8], 'uint8') };
  const { bytes } = build([image, scores], feeds, { feeds });
  await checkModel(bytes, feeds, { scale: 1e-5, load: onGpu });
  await withModel(bytes, onGpu, async (model) => expect(await leftToCpu(model)).toEqual([]));
});

const SEEDS = Number(process.env.WEFTNN_SEEDS ?? 30);

describe.each(ADAPTERS)('with the shaders for %s', (adapter) => {
  const onAdapter = onBareDevice(adapter);

  test.each(kernelCases().map(([name, feeds, results, tolerance = 2e-5]) => [name, feeds, results, tolerance]))(
    '%s agree with the CPU',
    async (name, feeds, results, tolerance) => {
      const { bytes } = build(results, feeds, { feeds });
      const expected = await runWeft(bytes, feeds);
      await withModel(bytes, onAdapter, async (model) => {
        expectCloseToScale(await model.run(feeds), expected, tolerance);
        expect([...new Set(await leftToCpu(model))]).toEqual(WITHOUT_SHADERS[name] ?? []);
      });
    },
  );

  test.each(Object.keys(FAST_PATHS))('%s only rounds', (name) => checkFastPath(name, onAdapter));

  test.each(Array.from({ length: SEEDS }, (_, seed) => seed))('random graph %d', (seed) => {
    const { bytes, feeds, keep } = randomModel(seed);
    return checkModel(bytes, feeds, { rtol: 1e-3, atol: 1e-4, load: { keep, ...onAdapter } });
  });
});

describe('what WGSL leaves open', () => {
  const extremes = [0, -0, 1e-30, 0.5, -0.5, 3, -3, 20, -20, 100, -100, 12345.678, -1e7, 1e20, 3e38, -3e38];
  const values = Float32Array.from([...extremes, Infinity, -Infinity, Number.NaN]);
  const run = (result, feeds) => runWeft(build(result, feeds, { feeds }).bytes, feeds, onGpu).then(Object.values);

  test.each([
    ['Sin', Math.sin],
    ['Cos', Math.cos],
    ['Tanh', Math.tanh],
    ['Exp', Math.exp],
    ['Log', Math.log],
    ['Sqrt', Math.sqrt],
    ['Atan', Math.atan],
    ['Sigmoid', (x) => 1 / (1 + Math.exp(-x))],
    ['Reciprocal', (x) => 1 / x],
  ])('%s is right at the extremes', async (name, expected) => {
    const [y] = await run(op[name]('x'), { x: tensorOf(values) });
    expectClose(y, tensorOf(values.map(expected)), {
      rtol: 2e-6,
      atol: name === 'Sin' || name === 'Cos' ? 2e-7 : 1e-37,
    });
  });

  test('Pow takes negative bases', async () => {
    const [bases, exponents] = [
      [-2, -0.5, -7, 0, 3],
      [3, 2, -1, 0, 0.5, -3],
    ];
    const [y] = await run(op.Pow('a', 'b'), { a: tensorOf(bases, [5, 1]), b: tensorOf(exponents) });
    expectClose(
      y,
      tensorOf(
        bases.flatMap((a) => exponents.map((b) => a ** b)),
        [5, 6],
      ),
      { rtol: 2e-6, atol: 0 },
    );
  });

  test('float16 is only storage, so a sum may pass its largest number', async () => {
    const x = tensorOf(Array(600).fill(300), [1, 600], 'float16');
    const [y] = await run(op.Div(op.ReduceSum(op.Mul('x', 'x'), [1]), tensorOf([60000], [], 'float16')), { x });
    expectClose(y, tensorOf([900], [1, 1], 'float16'));
  });

  test('an int64 keeps all its bits', async () => {
    const feeds = { x: tensorOf([1, -1]), n: tensorOf([2n ** 53n + 1n, 5n], [2], 'int64') };
    const [y] = await run(op.Add(op.Where(op.Greater('x', 0), 'n', 7n), op.ArgMin('x')), feeds);
    expect([...y.data]).toEqual([2n ** 53n + 2n, 8n]);
  });

  test.each([300n, -301n, 2n ** 32n])('the index %d is an error', (index) => {
    const feeds = { ids: tensorOf([0n, index], [2], 'int64') };
    return expectFailure(run(op.Gather(rng(1).tensor([300, 8]), 'ids'), feeds), 'operator-failed', `${index}`);
  });
});

test("a transposed convolution's infinite weight reaches only its own outputs", () =>
  checkInfiniteFilter(['w'], onGpu));

test.each(PHASE_CASES)('in %s, a negative real bin has the phase that PyTorch gives it', (_, to, length) =>
  checkPhase(to, length, onGpu),
);
