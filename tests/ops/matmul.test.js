import { expectClose } from '../support/compare.js';
import { float, operatorModel, tensorOf, valuesOf } from '../support/onnx.js';
import { checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(1);

async function run(op, inputs, attributes, options, load) {
  const { bytes, feeds } = operatorModel(op, inputs, attributes, options);
  return (await runWeft(bytes, feeds, load)).y0;
}

/** With B as a feed, and as a weight. */
async function check(op, inputs, attributes = {}, scale = 1e-5) {
  await checkOp(op, inputs, attributes, { scale });
  await checkOp(op, inputs, attributes, { scale, constants: [1, 2] });
}

describe('MatMul', () => {
  test('around the edges of tiles and blocks', async () => {
    for (let i = 0; i < 50; i++) {
      const m = random.pick([1, 1, 2, 3, 4, 5, 6, 7, 13, 49, 131]);
      const k = random.pick([1, 2, 3, 5, 17, 64, 255, 257, 385, 769, 1031]);
      const n = random.pick([1, 2, 3, 4, 7, 8, 9, 11, 12, 13, 16, 23, 25, 97, 263]);
      await check('MatMul', [random.tensor([m, k]), random.tensor([k, n])], {}, 1e-4);
    }
  });

  test.each([
    [[5], [5]],
    [[5], [5, 3]],
    [[3, 5], [5]],
    [[5], [2, 3, 5, 7]],
    [[2, 3, 7, 5], [5]],
    [
      [2, 3, 5],
      [5, 13],
    ],
    [
      [3, 5],
      [4, 5, 2],
    ],
    [
      [2, 1, 3, 5],
      [3, 5, 7],
    ],
    [
      [1, 3, 1, 2, 5],
      [2, 1, 4, 5, 3],
    ],
    [
      [4, 3, 5],
      [1, 1, 5, 2],
    ],
  ])('of %j by %j', async (a, b) => {
    await check('MatMul', [random.tensor(a), random.tensor(b)]);
    await check('MatMul', [random.tensor(a, 'float64'), random.tensor(b, 'float64')], {}, 1e-14);
  });

  test.each([
    [
      [0, 3],
      [3, 2],
      [0, 2],
    ],
    [
      [2, 3],
      [3, 0],
      [2, 0],
    ],
    [
      [2, 0],
      [0, 3],
      [2, 3],
    ],
    [[0], [0], []],
    [
      [0, 2, 3],
      [1, 3, 4],
      [0, 2, 4],
    ],
    [
      [2, 1, 0],
      [2, 0, 2],
      [2, 1, 2],
    ],
  ])('of the empty %j by %j gives zeros', async (a, b, shape) => {
    for (const dtype of ['float32', 'float64', 'int32']) {
      for (const constants of [[], [1]]) {
        const y = await run('MatMul', [random.tensor(a, dtype), random.tensor(b, dtype)], {}, { constants });
        expect(y).toEqual(random.tensor(shape, dtype, { min: 0, max: 0 }));
      }
    }
  });

  test.each(['int32', 'uint32', 'int64', 'uint64'])('of %s', (dtype) =>
    check('MatMul', [random.tensor([2, 3, 17], dtype), random.tensor([17, 5], dtype)]),
  );

  test('is exact past 2^53', async () => {
    const y = await run('MatMul', [
      tensorOf([2n ** 31n + 1n, 1n], [2], 'int64'),
      tensorOf([2n ** 31n + 1n, -4n], [2], 'int64'),
    ]);
    expect(y.data[0]).toBe((2n ** 31n + 1n) ** 2n - 4n);
  });

  test.each(['float16', 'bfloat16'])('of %s sums in float32', async (dtype) => {
    const ones = (shape) => tensorOf(Array(4096).fill(1), shape, dtype);
    expect([...valuesOf(await run('MatMul', [ones([1, 4096]), ones([4096, 1])], {}, { constants: [1] }))]).toEqual([
      4096,
    ]);
  });

  test('of float16', () =>
    check('MatMul', [random.tensor([5, 401], 'float16'), random.tensor([401, 13], 'float16')], {}, 2e-3));

  test('keeps a NaN or an infinity in its own row and column', async () => {
    const [a, b] = [random.tensor([7, 5]), random.tensor([5, 13])];
    a.data[11] = Number.NaN;
    b.data[12] = Number.POSITIVE_INFINITY;
    await check('MatMul', [a, b]);
  });

  test.each([
    [
      [1, 1031],
      [1031, 517],
    ],
    [
      [3, 400],
      [400, 517],
    ],
    [
      [131, 769],
      [769, 97],
    ],
    [
      [500, 64],
      [64, 5],
    ],
    [
      [7, 33, 65],
      [7, 65, 35],
    ],
  ])('of %j by %j has the same bits on any number of threads', async (a, b) => {
    const inputs = [random.tensor(a), random.tensor(b)];
    const on = (threads) => run('MatMul', inputs, {}, { constants: [1] }, { threads });
    const expected = await on(1);
    for (const threads of [2, 3]) expectClose(await on(threads), expected, { rtol: 0, atol: 0 });
  });
});

describe('Gemm', () => {
  test('with every transposition, factor and shape of C', async () => {
    for (let i = 0; i < 60; i++) {
      const [m, k, n] = [random.pick([1, 2, 7]), random.pick([1, 5, 389]), random.pick([1, 7, 13])];
      const [transA, transB] = [random.pick([0, 0, 1]), random.int(0, 1)];
      const [dtype, scale] = random.pick([
        ['float32', 1e-4],
        ['float32', 1e-4],
        ['float64', 1e-12],
        ['float16', 4e-3],
      ]);
      const c = random.pick([null, [], [1], [n], [1, n], [m, 1], [m, n]]);
      const inputs = [transA ? [k, m] : [m, k], transB ? [n, k] : [k, n], c].map(
        (shape) => shape && random.tensor(shape, dtype),
      );
      const [alpha, beta] = [random.pick([1, 1, -0.5]), random.pick([1, 1, 0, 2])].map(float);
      await check('Gemm', inputs, { transA, transB, alpha, beta }, scale);
    }
  });

  test('with no columns in A gives C', async () => {
    const inputs = [tensorOf([], [2, 0]), tensorOf([], [0, 2]), tensorOf([3, 4])];
    for (const optimize of [true, false]) {
      expect(await run('Gemm', inputs, {}, { constants: [1, 2] }, { optimize })).toEqual(
        tensorOf([3, 4, 3, 4], [2, 2]),
      );
    }
  });

  test('of integers', async () => {
    const inputs = [
      [1, 2, 3, 4],
      [5, 6, 7, 8],
      [1, 1, -1, -1],
    ].map((values) => tensorOf(values, [2, 2], 'int32'));
    const y = await run('Gemm', inputs, { transB: 1, alpha: float(2), beta: float(3) });
    expect(y).toEqual(tensorOf([37, 49, 75, 103], [2, 2], 'int32'));
  });
});

test.each([
  [
    'MatMul',
    [
      [2, 3],
      [4, 5],
    ],
    /A \[2, 3\] by B \[4, 5\]/,
  ],
  [
    'MatMul',
    [
      [2, 1, 3],
      [3, 3, 1],
    ],
    /broadcast/,
  ],
  ['MatMul', [[], [1]], /rank/],
  [
    'Gemm',
    [
      [1, 2, 3],
      [3, 4],
    ],
    /rank/,
  ],
  ['Gemm', [[2, 3], [3, 4], [3]], /\[3\]/],
  [
    'Gemm',
    [
      [1, 3],
      [3, 4],
      [2, 4],
    ],
    /\[2, 4\]/,
  ],
])('%s of %j is refused', (op, shapes, message) =>
  expect(
    run(
      op,
      shapes.map((shape) => random.tensor(shape)),
    ),
  ).rejects.toThrow(message),
);
