// One small graph for each fast path. Beside its result it has a `magnitude`: that of what each output reads, to which
// rounding errors are proportional. `plain` is the same in other operators, where one operator is itself the fast path.
import { op } from '../passes/expressions.js';
import { tensorOf } from '../support/onnx.js';

const { Abs, Add, Conv, DequantizeLinear, Div, MatMul, Mul, ReduceMean, Softmax, Sqrt, Sub, Transpose } = op;
const x = 'x';

/** What float32 may lose in a few steps and a sum of this many terms, whose errors add up like a random walk. */
const rounding = (terms) => 2 ** -23 * (8 + 2 * Math.sqrt(terms));
/** About eight roundings to a 16-bit integer. */
const INT16 = 2.5e-4;

const mapped = ({ shape, data }, change) => tensorOf(Array.from(data, change), shape);

/** `apply(x, weights, bias)` is linear, and no weight is above 1. Weights of 1 therefore bound what an output reads. */
function linear(apply, weights, bias, after = (y) => y) {
  return {
    result: after(apply(x, weights, bias)),
    magnitude: apply(
      Abs(x),
      mapped(weights, (weight) => (weight === 0 ? 0 : 1)),
      mapped(bias, Math.abs),
    ),
    tolerance: rounding(weights.data.length / bias.data.length),
  };
}

function convolution(shape, filters, attributes, { weight = (value) => value, after, type = 'Conv' } = {}) {
  return (random) => ({
    shape,
    axes: shape.map((_, axis) => axis).slice(2),
    ...linear(
      (image, w, b) => op[type](image, w, b, attributes),
      mapped(random.tensor(filters), weight),
      mapped(random.tensor([filters[type === 'Conv' ? 0 : 1]]), (value, index) => (index % 2 ? value : 0)),
      after,
    ),
  });
}

const SAME = { pads: [1, 1, 1, 1] };
const CONVOLUTIONS = {
  'a 3x3 convolution': convolution([2, 16, 21, 18], [20, 16, 3, 3], SAME),
  'a 3x3 convolution without padding, and Relu': convolution([1, 32, 19, 23], [16, 32, 3, 3], {}, { after: op.Relu }),
  'a 3x3 convolution of many channels': convolution([1, 388, 9, 8], [340, 388, 3, 3], SAME),
  'a 3x3 convolution by ones': convolution([1, 16, 20, 20], [16, 16, 3, 3], SAME, { weight: () => 1 }),
  'a 3x3 convolution that reads only earlier pixels': convolution([1, 16, 20, 20], [16, 16, 3, 3], SAME, {
    weight: (value, index) => (index % 9 < 4 ? value : 0),
  }),
  'a 3x3 convolution whose first filter ignores a channel': convolution([1, 16, 20, 20], [16, 16, 3, 3], SAME, {
    weight: (value, index) => (index < 9 ? 0 : value),
  }),
  'a causal convolution': convolution([2, 16, 150], [16, 16, 3], { pads: [2, 0] }),
  'a dilated convolution of 7 taps': convolution([1, 20, 301], [24, 20, 7], { pads: [9, 9], dilations: [3] }),
  'a convolution of 11 taps along rows': convolution([1, 16, 3, 90], [16, 16, 1, 11], { pads: [0, 5, 0, 5] }),
  'a depthwise convolution': convolution([1, 12, 17, 19], [12, 1, 3, 3], { ...SAME, group: 12 }),
  'a strided convolution': convolution([1, 3, 17, 19], [8, 3, 5, 5], { strides: [2, 2] }),
  'a transposed convolution': convolution(
    [1, 8, 9, 11],
    [8, 6, 4, 4],
    { ...SAME, strides: [2, 2] },
    { type: 'ConvTranspose' },
  ),
  'a transposed convolution whose stride does not divide its kernel': convolution(
    [1, 8, 9, 11],
    [8, 6, 3, 5],
    { strides: [2, 3] },
    { type: 'ConvTranspose' },
  ),
  'a scaled convolution with a residual': (random) => {
    const scale = random.tensor([16, 1, 1], 'float32', { min: 0.1, max: 9 });
    const apply = (image, w, b) => Add(Mul(Conv(image, w, b, SAME), scale), image);
    return {
      shape: [1, 16, 18, 18],
      axes: [2, 3],
      ...linear(apply, random.tensor([16, 16, 3, 3]), random.tensor([16])),
    };
  },
};

const [DEPTH, COLUMNS] = [256, 24];

function quantised(rows, product, weights, tolerance = INT16) {
  const magnitude = MatMul(Abs(x), Abs(weights));
  return { shape: [rows, DEPTH], axes: [0, 1], result: product, plain: MatMul(x, weights), magnitude, tolerance };
}

function int8Product(rows) {
  return (random) => {
    const scales = random.tensor([COLUMNS], 'float32', { min: 0.001, max: 0.01 });
    const weights = DequantizeLinear(random.tensor([DEPTH, COLUMNS], 'int8'), scales, { axis: 1 });
    return quantised(rows, MatMul(x, weights), weights);
  };
}

function int4Product(rows, accuracy_level, tolerance) {
  return (random) => {
    const blocks = DEPTH / 32;
    const packed = random.tensor([COLUMNS, blocks, 16], 'uint8');
    const scales = random.tensor([COLUMNS, blocks], 'float32', { min: 0.01, max: 0.02 });
    const weights = [...packed.data]
      .flatMap((byte) => [byte & 15, byte >> 4])
      .map((level, index) => (level - 8) * scales.data[index >> 5]);
    const attributes = { K: DEPTH, N: COLUMNS, bits: 4, block_size: 32, accuracy_level };
    const product = op['com.microsoft.MatMulNBits'](x, packed, scales, attributes);
    return quantised(rows, product, Transpose(tensorOf(weights, [COLUMNS, DEPTH])), tolerance);
  };
}

function actOrderProduct(random) {
  const blocks = DEPTH / 32;
  const packed = random.tensor([COLUMNS, blocks, 16], 'uint8');
  const scales = random.tensor([COLUMNS, blocks], 'float32', { min: 0.01, max: 0.02 });
  const groups = random.shuffle(Array.from({ length: DEPTH }, (_, row) => row >> 5));
  const weights = [...packed.data]
    .flatMap((byte) => [byte & 15, byte >> 4])
    .map((level, index) => (level - 8) * scales.data[Math.floor(index / DEPTH) * blocks + groups[index % DEPTH]]);
  const attributes = { K: DEPTH, N: COLUMNS, bits: 4, block_size: 32 };
  const product = op['com.microsoft.MatMulNBits'](
    x,
    packed,
    scales,
    null,
    tensorOf(groups, [DEPTH], 'int32'),
    attributes,
  );
  return quantised(9, product, Transpose(tensorOf(weights, [COLUMNS, DEPTH])));
}

const PRODUCTS = {
  'a product with a bias': (random) => ({
    shape: [13, 70],
    axes: [0, 1],
    ...linear((rows, w, b) => Add(MatMul(rows, w), b), random.tensor([70, 19]), random.tensor([19])),
  }),
  'some columns of a product': (random) => {
    const [weights, indices] = [random.tensor([70, 64]), random.tensor([30, 5], 'int64', { min: 14, max: 40 })];
    const picked = (rows, w) => op.GatherElements(MatMul(rows, w), indices, { axis: 1 });
    return {
      shape: [30, 70],
      axes: [0, 1],
      result: picked(x, weights),
      magnitude: picked(Abs(x), Abs(weights)),
      tolerance: rounding(70),
    };
  },
  'one row by int8 weights': int8Product(1),
  'rows by int8 weights': int8Product(9),
  'rows by int8 weights that ignore every other feature': () => {
    const picks = Array.from({ length: DEPTH * COLUMNS }, (_, index) => Math.floor(index / COLUMNS) % 2);
    const weights = DequantizeLinear(tensorOf(picks, [DEPTH, COLUMNS], 'int8'), 1);
    return quantised(5, MatMul(x, weights), weights);
  },
  'two rows by 4-bit weights': int4Product(2, 0),
  'rows by 4-bit weights': int4Product(9, 0),
  'rows by 4-bit weights with g_idx': actOrderProduct,
  'rows rounded to int8, by 4-bit weights': int4Product(9, 4, 256 * INT16),
};

/** x holds the values. */
function attention(queries, keys) {
  return (random) => {
    const shape = [1, 2, keys, 16];
    const mask = mapped(random.tensor([queries, keys]), (value, index) => (index % keys && value < 0 ? -Infinity : 0));
    const weights = () => Softmax(Add(MatMul('q', Transpose('k', { perm: [0, 1, 3, 2] })), mask));
    return {
      shape,
      axes: [2],
      others: { q: random.tensor([1, 2, queries, 16]), k: random.tensor(shape) },
      result: MatMul(weights(), x),
      magnitude: MatMul(weights(), Abs(x)),
      tolerance: rounding(keys),
    };
  };
}

/** The plain form works a query at a time, on only the keys that it sees. */
function causalAttention(length) {
  return (random) => {
    const shape = [1, 2, length, 8];
    const rows = (tensor, first, end) => op.Slice(tensor, [first], [end], [2]);
    const mix = (values) =>
      op.Concat(
        ...Array.from({ length }, (_, i) => {
          const scores = MatMul(rows('q', i, i + 1), Transpose(rows('k', 0, i + 1), { perm: [0, 1, 3, 2] }));
          return MatMul(Softmax(Mul(scores, 8 ** -0.5)), rows(values, 0, i + 1));
        }),
        { axis: 2 },
      );
    return {
      shape,
      axes: [2],
      others: { q: random.tensor(shape), k: random.tensor(shape) },
      result: op.Attention('q', 'k', x, { is_causal: 1 }),
      plain: mix(x),
      magnitude: mix(Abs(x)),
      tolerance: rounding(length),
    };
  };
}

const ATTENTIONS = {
  'masked attention': attention(30, 41),
  'masked attention for one query': attention(1, 41),
  'causal attention': causalAttention(29),
  'causal attention for a few tokens': causalAttention(6),
};

const rowwise = (result, magnitude) => () => ({
  shape: [7, 50],
  axes: [0, 1],
  result,
  magnitude,
  tolerance: rounding(50),
});
const meanOf = (rows) => ReduceMean(rows, [-1]);
const rootMeanSquare = (rows) => Sqrt(Add(meanOf(Mul(rows, rows)), 1e-5));
const centred = Sub(x, meanOf(x));
const exponentials = op.Exp(Sub(x, op.ReduceMax(x, [-1])));
const probabilities = Div(exponentials, op.ReduceSum(exponentials, [-1]));
const cubic = Add(x, Mul(0.044715, op.Pow(x, 3)));

const SPELLED_OUT = {
  Gelu: rowwise(Mul(Mul(x, Add(op.Erf(Div(x, Math.SQRT2)), 1)), 0.5), Abs(x)),
  'Gelu by Tanh': rowwise(Mul(Mul(x, Add(op.Tanh(Mul(0.79788456, cubic)), 1)), 0.5), Abs(x)),
  Swish: rowwise(Mul(x, op.Sigmoid(x)), Abs(x)),
  HardSwish: rowwise(Mul(x, Div(op.Clip(Add(x, 3), 0, 6), 6)), Abs(x)),
  Softmax: rowwise(probabilities, Add(probabilities, 1e-30)),
  LayerNormalization: rowwise(
    Div(centred, rootMeanSquare(centred)),
    Div(Add(Abs(x), meanOf(Abs(x))), rootMeanSquare(centred)),
  ),
  RMSNormalization: rowwise(Div(x, rootMeanSquare(x)), Div(Abs(x), rootMeanSquare(x))),
  'a chain of elementwise operators': rowwise(op.Relu(Sub(Mul(op.Neg(x), 3), x)), Abs(x)),
};

export const FAST_PATHS = { ...CONVOLUTIONS, ...PRODUCTS, ...ATTENTIONS, ...SPELLED_OUT };
