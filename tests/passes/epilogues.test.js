// The bias, residual and activation that a product or a convolution takes in.
import { float, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { named, op, optimized } from './expressions.js';

const { Add, Clip, Conv, ConvTranspose, Gemm, MatMul, Relu, Sub, Transpose } = op;
const random = rng(1);
const weight = (...shape) => random.tensor(shape);
const FUSED = 'weft.MatMul';

const PRODUCERS = [
  ['a product', [5, 7], [5, 13], () => Add(MatMul('x', weight(7, 13)), weight(13))],
  [
    'a product of one row',
    [1, 401],
    [1, 29],
    () => Add(weight(29), MatMul('x', random.tensor([401, 29], 'float32', { min: -0.1, max: 0.1 }))),
  ],
  [
    'a product of two blocks',
    [7, 801],
    [7, 13],
    () => Gemm('x', random.tensor([13, 801], 'float32', { min: -0.1, max: 0.1 }), weight(13), { transB: 1 }),
  ],
  [
    'a product whose weights are fetched ahead',
    [29, 697],
    [29, 100],
    () => MatMul('x', random.tensor([697, 100], 'float32', { min: -0.1, max: 0.1 })),
  ],
  [
    'a product with rows that do not fill a tile',
    [5, 130],
    [5, 77],
    () => MatMul('x', random.tensor([130, 77], 'float32', { min: -0.1, max: 0.1 })),
  ],
  ['a stack of products', [3, 2, 7], [3, 2, 5], () => MatMul('x', weight(3, 7, 5))],
  ['a grouped convolution', [2, 4, 5, 5], [2, 6, 4, 4], () => Conv('x', weight(6, 2, 2, 2), weight(6), { group: 2 })],
  [
    'a depthwise convolution',
    [1, 11, 5, 6],
    [1, 11, 5, 6],
    () => Conv('x', weight(11, 1, 3, 3), weight(11), { group: 11, pads: [1, 1, 1, 1] }),
  ],
  [
    "Winograd's convolution",
    [1, 16, 7, 8],
    [1, 20, 5, 6],
    () => Conv('x', random.tensor([20, 16, 3, 3], 'float32', { min: -0.1, max: 0.1 }), weight(20)),
  ],
  [
    'a transposed convolution with gaps',
    [2, 3, 3],
    [2, 5, 8],
    () => ConvTranspose('x', weight(3, 5, 2), weight(5), { strides: [3] }),
  ],
];

const ACTIVATIONS = [
  Relu,
  op.Sigmoid,
  op.Tanh,
  op.HardSwish,
  op.Gelu,
  (x) => op.Gelu(x, { approximate: 'tanh' }),
  (x) => op.LeakyRelu(x, { alpha: 0.3 }),
  (x) => op.HardSigmoid(x, { alpha: 0.3, beta: 0.4 }),
  (x) => op.Mul(x, op.Sigmoid(x)),
  (x) => Clip(x, -0.5, 2),
  (x) => Clip(x, null, 1),
];

/** The operators other than changes of layout. */
const work = async (...args) => (await optimized(...args)).filter((type) => type !== 'Transpose' && type !== 'Reshape');

describe.each(PRODUCERS)('%s', (_, x, result, make) => {
  test('takes a residual and each activation', async () => {
    for (const [i, activate] of ACTIVATIONS.entries()) {
      const sum = [make(), Add(make(), 'r'), Add('r', make())][i % 3];
      expect(await work(activate(sum), { x, r: result }, { scale: 5e-5 })).toHaveLength(1);
    }
  });

  test('broadcasts a residual that proves smaller', async () => {
    const r = result.map((_, axis) => `d${axis}`);
    const sizes = Object.fromEntries(r.map((symbol, axis) => [symbol, axis === 1 ? result[1] : 1]));
    expect(await work(Relu(Add(make(), 'r')), { x, r }, { sizes })).toHaveLength(1);
  });
});

test('a residual may prove larger than the product', async () => {
  const inputs = { x: ['m', 7], r: ['n', 5] };
  expect(await optimized(Relu(Add(MatMul('x', weight(7, 5)), 'r')), inputs, { sizes: { m: 1, n: 4 } })).toEqual([
    FUSED,
  ]);
});

test('the residual may be the operand', async () => {
  expect(await optimized(Add(MatMul('x', weight(13, 13)), 'x'), { x: [9, 13] })).toEqual([FUSED]);
});

test('a transposed B is read where it lies', async () => {
  const inputs = { a: [2, 3, 5], b: [2, 7, 5] };
  expect(await optimized(MatMul('a', Transpose('b', { perm: [0, 2, 1] })), inputs)).toEqual([FUSED]);
  expect(await optimized(MatMul('a', Transpose('b')), { a: [5], b: [7, 5] })).toEqual([FUSED]);
  expect(await optimized(MatMul('a', Transpose('b')), { a: [3, 3, 3], b: [3, 3, 3] })).toEqual(['Transpose', FUSED]);
});

test('a Gemm with factors, a transposed A or a C by row stays a Gemm', async () => {
  for (const [c, attributes] of [
    [[4], { alpha: 0.5 }],
    [[4], { beta: float(2) }],
    [[4], { transA: 1 }],
    [[4, 1], {}],
    [[], {}],
  ]) {
    expect(await optimized(Gemm('x', weight(4, 4), weight(...c), attributes), { x: [4, 4] })).toEqual(['Gemm']);
  }
});

describe('an operator stays apart', () => {
  const product = () => MatMul('x', weight(4, 4));
  const twice = (value, use) => use(value);

  test.each([
    ['for a bias by row', Add(product(), weight(4, 1))],
    ['for a bias that adds an axis', Add(product(), weight(1, 1, 4))],
    ['for a bias of one element', Add(product(), tensorOf([2]))],
    ['for a sum after the activation', Add(Relu(product()), weight(4))],
    ['for a second activation', op.Tanh(Relu(product()))],
    ['for a second residual', Add(Add(product(), 'x'), 'x')],
    ['for a difference', Sub('x', product())],
    ['for a product added to itself', twice(product(), (p) => Add(p, p))],
    ['for a product that is also an output', twice(product(), (p) => [p, Relu(p)])],
    ['for crossed bounds', Clip(product(), 1, -1)],
    ['for a bound that is fed', Clip(product(), 'low')],
    ['for a product that is a bound', Clip('x', MatMul('v', weight(4)))],
    ['for a sum along the rows of a matrix by a vector', Add(MatMul('x', weight(4)), weight(1, 4))],
  ])('%s', async (_, results) => {
    expect(await optimized(results, { x: [4, 4], low: [], v: [4] })).toEqual([FUSED, expect.any(String)]);
  });

  test('for a kept product', async () => {
    expect(await optimized(Relu(named('p', product())), { x: [4, 4] }, { load: { keep: ['p'] } })).toEqual([
      FUSED,
      'Relu',
    ]);
  });

  test('for float64', async () => {
    expect(await optimized(Add(MatMul('x', 'x'), 'x'), { x: [4, 4] }, { dtype: 'float64', scale: 1e-14 })).toEqual([
      'MatMul',
      'Add',
    ]);
  });
});

test('a fused activation passes NaN on, as the operator does', async () => {
  const x = tensorOf([Number.NaN, 1, 2, 3], [2, 2]);
  for (const activate of [Relu, (p) => Clip(p, 0, 6), op.Sigmoid]) {
    expect(await optimized(activate(MatMul('x', weight(2, 5))), { x: [2, 2] }, { feeds: { x } })).toEqual([FUSED]);
  }
});
