// A few operators for each family of kernels, at sizes that fill no tile exactly.
import { named, op } from '../passes/expressions.js';
import { tensorOf } from './onnx.js';
import { rng } from './random.js';

const { Add, Cast, Conv, MatMul, Relu } = op;
const random = rng(1);
const weight = (...shape) => random.tensor(shape);
const scales = (...shape) => random.tensor(shape, 'float32', { min: 0.01, max: 0.02 });
const typed = (dtype, ...shape) => random.tensor(shape, dtype);
const scalar = (value, dtype) => tensorOf([value], [], dtype);
const each = (names, make) => names.split(' ').map((name) => make(op[name]));
const pads = [1, 1, 1, 1];

const odd = [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -0, 0, 3e9, -3e9, 0.5, 1.5, -2.5, 1e-40];

function nBits(x, bits, accuracy) {
  const attributes = { K: 384, N: 77, bits, block_size: 32, accuracy_level: accuracy };
  return op['com.microsoft.MatMulNBits'](x, typed('uint8', 77, 12, 4 * bits), scales(77 * 12), attributes);
}

/**
 * Each has a name, the feeds, the results, and how far binaries may differ as a share of their scale. `tall` multiplies
 * one size of the feeds.
 */
export function kernelCases(tall = 1) {
  const matrices = { row: weight(1, 384), x: weight(37 * tall, 384) };
  const image = { x: weight(2, 20, 23 * tall, 19) };
  return [
    ['float products', matrices, ['row', 'x'].map((x) => op.Gelu(Add(MatMul(x, weight(384, 131)), weight(131))))],
    [
      'convolutions',
      image,
      [
        Relu(Conv('x', weight(24, 20, 3, 3), weight(24), { pads })),
        Conv('x', weight(14, 10, 2, 3), { group: 2, strides: [2, 1] }),
        ...[3, 5].map((size) => op.HardSwish(Conv('x', weight(20, 1, size, size), { group: 20, pads }))),
        op.ConvTranspose('x', weight(20, 5, 4, 4), { strides: [2, 2] }),
      ],
    ],
    [
      'pooling and resampling',
      image,
      ['x', Conv('x', weight(9, 20, 1, 1))].flatMap((x) => [
        ...each('MaxPool AveragePool', (pool) => pool(x, { kernel_shape: [3, 3], strides: [2, 2], pads })),
        op.GlobalAveragePool(x),
        ...['nearest', 'linear', 'cubic'].map((mode) => op.Resize(x, null, tensorOf([1, 1, 2, 1.5]), { mode })),
        op.GridSample(x, weight(2, 5, 7, 2)),
      ]),
    ],
    [
      'elementwise functions',
      { x: random.tensor([31 * tall, 1021], 'float32', { min: 0.01, max: 9 }) },
      [
        ...each('Exp Log Sqrt Erf Tanh Sigmoid Softplus Mish Gelu Sin Cos Round Floor Reciprocal', (f) => f('x')),
        ...each('Add Sub Mul Div Pow Min Max', (f) => f('x', weight(1021))),
        op.Tanh(op.Mul(op.Sub('x', 4), weight(31 * tall, 1))),
      ],
    ],
    [
      'NaN, infinities and values out of range',
      { x: tensorOf([...odd, ...odd, ...odd]) },
      [
        ...each('Relu Round Abs Sign IsNaN', (f) => f('x')),
        ...each('Min Max Less', (f) => f('x', 1)),
        op.Clip('x', 0, 6),
        ...[2, 3, 6, 7, 9].map((to) => Cast('x', { to })),
        op.QuantizeLinear('x', 0.5, scalar(3, 'int8')),
      ],
      0,
    ],
    [
      'reductions and normalisation',
      image,
      [
        ...[1, 3].flatMap((axis) => [
          ...each('ReduceSum ReduceMax ReduceL2 ReduceLogSumExp', (f) => f('x', [axis])),
          ...each('Softmax LogSoftmax ArgMax', (f) => f('x', { axis })),
        ]),
        ...each('LayerNormalization RMSNormalization', (f) => f('x', weight(19))),
        ...each('ReduceSum ReduceMean', (f) => f(op.Abs('x'))),
        op.CumSum('x', 2n),
        op.InstanceNormalization('x', weight(20), weight(20)),
      ],
    ],
    [
      'movement',
      image,
      [
        op.Transpose('x', { perm: [0, 3, 1, 2] }),
        op.Gather('x', [3, -1, 0], { axis: 3 }),
        named(['top', 'at'], op.TopK('x', [5])),
        'at',
        op.Where(op.Greater('x', 0), 'x', 2),
        Cast('x', { to: 10 }),
      ],
      0,
    ],
    [
      'integer products over the whole range',
      {
        row: typed('uint8', 1, 389),
        a: typed('uint8', 37 * tall, 389),
        signed: typed('int8', 37 * tall, 389),
        x: typed('uint8', 1, 12, 13 * tall, 11),
      },
      [
        ...['row', 'a', 'signed'].flatMap((a) => ['int8', 'uint8'].map((b) => op.MatMulInteger(a, typed(b, 389, 67)))),
        op.ConvInteger('x', typed('int8', 7, 12, 3, 3), scalar(9, 'uint8'), { pads }),
        op.ConvInteger('x', typed('int8', 12, 1, 3, 3), { group: 12 }),
      ],
    ],
    [
      'quantisation',
      { ...matrices, a: typed('uint8', 37 * tall, 384) },
      [
        named(['levels', 'scale', 'zero'], op.DynamicQuantizeLinear('x')),
        op.DequantizeLinear('a', scales(384)),
        op.QLinearMatMul(
          'a',
          0.01,
          scalar(128, 'uint8'),
          typed('int8', 384, 29),
          0.01,
          scalar(0, 'int8'),
          0.3,
          scalar(128, 'uint8'),
        ),
      ],
    ],
    [
      '4-bit and 8-bit weights',
      matrices,
      ['row', 'x'].flatMap((x) => [nBits(x, 4, 0), nBits(x, 8, 0), nBits(x, 8, 4)]),
    ],
    // The model allows 8-bit activations here, and only the relaxed binaries use them.
    ['4-bit weights at accuracy level 4', matrices, ['row', 'x'].map((x) => nBits(x, 4, 4)), 2 / 127],
    [
      'attention',
      {
        one: weight(1, 4, 1, 24),
        q: weight(1, 4, 67 * tall, 24),
        k: weight(1, 2, 67 * tall, 24),
        v: weight(1, 2, 67 * tall, 24),
      },
      [
        op.Attention('q', 'k', 'v', { is_causal: 1 }),
        op.Attention('one', 'k', 'v'),
        op.RotaryEmbedding('q', weight(1, 67 * tall, 12), weight(1, 67 * tall, 12)),
      ],
    ],
    [
      'recurrences and transforms',
      { x: weight(5, 3 * tall, 17), signal: weight(3 * tall, 240, 1) },
      [
        op.LSTM('x', weight(1, 52, 17), weight(1, 52, 13), { hidden_size: 13 }),
        op.GRU('x', weight(1, 39, 17), weight(1, 39, 13), { hidden_size: 13 }),
        op.DFT('signal'),
      ],
    ],
  ];
}
