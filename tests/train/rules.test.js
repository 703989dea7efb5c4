import { apply, init, ops, scope } from 'weftnn/ops';
import { grad } from 'weftnn/train';
import { publicOperators } from '../../scripts/operator-docs.mjs';
import { tensorOf } from '../support/dtypes.js';
import { FAMILIES, testCases } from './cases/index.js';
import { bools, float32s, int, int32s, ints } from './cases/inputs.js';

// These take subgraphs, and have test files of their own.
const CONTROL_FLOW = ['If', 'Loop', 'Scan'];

beforeAll(() => init({ threads: 1 }));

// rules.slow.test.js is thorough with all of them.
testCases((isFirstOfOperator) => isFirstOfOperator);

test('every operator has a rule or a reason, and every rule has a case', async () => {
  const operators = await publicOperators();
  expect(operators.filter(({ gradient }) => !gradient)).toEqual([]);
  const tested = new Set([...Object.values(FAMILIES).flatMap((cases) => cases.map(([op]) => op)), ...CONTROL_FLOW]);
  const ruled = operators.filter(({ gradient }) => gradient === 'yes').map(({ name }) => name);
  expect(ruled.sort()).toEqual([...tested].sort());
});

/** The gradient of the sum of an operator's first output by its input `index`. */
function gradientOf(op, inputs, attributes, index = 0) {
  const sum = (x) =>
    ops.reduceSum(ops.cast(apply(op, inputs.with(index, x), attributes)[0], { to: 1 }), { keepdims: 0 });
  return scope(() => [...grad(sum)(inputs[index]).read().data]);
}

const row = (...values) => float32s(values, [1, 1, values.length]);
const scalar = (value) => float32s([value], []);

test.each([
  ['Relu', [row(-1, 0, 1)], {}, [0, 0, 1]],
  ['LeakyRelu', [row(-1, 0, 1)], { alpha: 0.5 }, [0.5, 0.5, 1]],
  ['Clip', [row(0, 3, 6), scalar(0), scalar(6)], {}, [0, 1, 0]],
  ['HardSwish', [row(-3, 0, 3)], {}, [0, 0.5, 1]],
  ['Sqrt', [row(0, 4)], {}, [Infinity, 0.25]],
  ['ReduceMax', [row(2, 2, 1, 2, 2)], {}, [0.25, 0.25, 0, 0.25, 0.25]],
  ['ReduceLogSumExp', [row(-1e9, -1e9)], {}, [0.5, 0.5]],
  ['MaxPool', [row(1, 1, 0, 2)], { kernel_shape: [2] }, [1, 1, 0, 1]],
  ['MaxPool', [row(1, 2)], { kernel_shape: [1], pads: [1, 0] }, [1, 1]],
  ['Unique', [row(1, 2, 1)], {}, [1, 1, 0]],
  ['SoftmaxCrossEntropyLoss', [float32s([1, 2], [1, 2]), ints([1])], { ignore_index: 1 }, [0, 0]],
  ['Floor', [row(0.5, 1)], {}, [0, 0]],
  ['Hardmax', [row(0.5, 1)], {}, [0, 0]],
])('%s at a corner, a tie or an edge', (op, inputs, attributes, expected) => {
  expect(gradientOf(op, inputs, attributes).map((slope) => slope + 0)).toEqual(expected);
});

test('a mean of more elements than float16 can count', () => {
  const x = tensorOf(new Float32Array(2 ** 17), [2 ** 17], 'float16');
  // The bits of 2 ** -17.
  expect(new Set(gradientOf('ReduceMean', [x]))).toEqual(new Set([0x80]));
});

const image = float32s([1, 2, 3, 4], [1, 1, 2, 2]);

test.each([
  [/RoiAlign.*mode "max"/, 'RoiAlign', [image, float32s([0, 0, 1, 1], [1, 4]), ints([0])], { mode: 'max' }],
  [
    /Resize.*aspect ratio/,
    'Resize',
    [image, null, null, ints([3, 3])],
    { mode: 'linear', axes: [2, 3], keep_aspect_ratio_policy: 'not_larger' },
  ],
  [/Resize.*input 2/, 'Resize', [image, null, float32s([1, 1, 2, 2])], { mode: 'linear' }, 2],
  [/Dropout.*the ratio/, 'Dropout', [image, scalar(0.5), bools([1], [])], {}, 1],
  [/QuantizeLinear: it rounds/, 'QuantizeLinear', [image, scalar(0.5), int(0, 'int8')], {}],
  [/no channels/, 'CausalConvWithState', [float32s([], [1, 0, 2]), float32s([], [0, 1, 2])], {}],
  [/BitCast: it reinterprets/, 'BitCast', [image], { to: 6 }],
])('refuses: %s', (message, ...call) => {
  expect(() => gradientOf(...call)).toThrow(message);
});

test('a product of scattered zeros has derivatives of every order', () => {
  // Their product is a * b * c * d, whose derivative by all four is 1.
  const product = (...factors) => {
    const updates = ops.concat(...factors.map((factor) => ops.reshape(factor, [1])), { axis: 0 });
    return ops.scatterElements([1], [0, 0, 0, 0], updates, { reduction: 'mul' });
  };
  const derivative = [0, 1, 2].reduce((f, argnums) => grad(f, { argnums }), product);
  expect(scope(() => [derivative(0, 0, 0, 7).read().data[0], derivative(0, 0, 0, 0).read().data[0]])).toEqual([7, 0]);
});

const zeros = (...shape) => float32s(new Float32Array(shape.reduce((a, b) => a * b)), shape);
const embedding = (ids) => [int32s([ids], [1, 1]), null, zeros(2, 2), zeros(2, 2), null, zeros(2), zeros(2)];
const lstm = (length) => [zeros(2, 1, 1), zeros(1, 4, 1), zeros(1, 4, 1), null, int32s([length])];
const heads = zeros(1, 1, 2, 2);
const token = zeros(1, 1, 2);
const GROUPED = { num_heads: 1, kv_num_heads: 1 };
const grouped = (last, total, ...rest) => [
  token,
  token,
  token,
  heads,
  heads,
  int32s([last]),
  int(total, 'int32'),
  ...rest,
];

test.each([
  [/no negative id/, 'com.microsoft.EmbedLayerNormalization', embedding(-1), {}, 2],
  [/sequence_lens/, 'LSTM', lstm(3), {}],
  [/sequence_lens/, 'LSTM', lstm(-1), {}],
  [/no negative target/, 'NegativeLogLikelihoodLoss', [zeros(1, 2), ints([-1])], {}],
  [/batch_indices/, 'RoiAlign', [image, float32s([0, 0, 1, 1], [1, 4]), ints([-1])], {}],
  [/nonpad_kv_seqlen/, 'Attention', [heads, heads, heads, null, null, null, ints([3])], {}],
  [/no negative position/, 'RotaryEmbedding', [heads, zeros(2, 1), zeros(2, 1), ints([0, -1], [1, 2])], {}],
  [/mask/, 'com.microsoft.MultiHeadAttention', [token, token, token, null, int32s([1, 1, 1])], { num_heads: 1 }],
  [/seqlens_k/, 'com.microsoft.GroupQueryAttention', grouped(2, 2), GROUPED],
  [/earlier tokens/, 'com.microsoft.GroupQueryAttention', grouped(3, 4), GROUPED],
  [/bias/, 'com.microsoft.GroupQueryAttention', grouped(2, 3, null, null, null, zeros(1, 1, 1, 2)), GROUPED],
])('a gradient refuses what its operator refuses: %s', (message, op, inputs, attributes, index = 0) => {
  expect(() => apply(op, inputs, attributes)).toThrow();
  expect(() => gradientOf(op, inputs, attributes, index)).toThrow(message);
});
