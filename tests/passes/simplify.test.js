import { tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { named, op, optimized } from './expressions.js';

const { Add, BatchNormalization, Cast, Concat, Conv, ConvTranspose, Div, Dropout, Expand, Flatten, Gather } = op;
const { Identity, LeakyRelu, MatMul, Mul, Pad, Relu, Reshape, Shape, Slice, Sub, Transpose, Unsqueeze } = op;
const random = rng(2);
const x = 'x';
const [FLOAT, INT32, FLOAT16, DOUBLE] = [1, 6, 10, 11];
const END = 2n ** 63n - 1n;

describe('operators that do nothing', () => {
  const inputs = { x: ['n', 4, 4] };

  test.each([
    ['Identity', Identity(Identity(x))],
    ['Dropout', Dropout(x, 0.5, tensorOf([0], [], 'bool'))],
    ['Dropout with an unused mask', named(['dropped', 'mask'], Dropout(x))],
    ['Cast', Cast(x, { to: FLOAT })],
    ['CastLike', op.CastLike(x, 1)],
    ['a Cast up and back', Cast(Cast(x, { to: DOUBLE }), { to: FLOAT })],
    ['Reshape', Reshape(x, [0, 4, -1])],
    ['Reshape to its own shape', Reshape(x, Shape(x))],
    ['Unsqueeze and Squeeze', op.Squeeze(Unsqueeze(x, [1]), [1])],
    ['Expand', Expand(x, [1, 4])],
    ['Slice', Slice(x, [0, 0], [END, 9n], [0, 1])],
    ['Pad', Pad(x, [0, 0, 0, 0, 0, 0])],
    ['Concat', Concat(x, { axis: 1 })],
    ['Transpose', Transpose(x, { perm: [0, 1, 2] })],
    ['Transposes that cancel', Transpose(Transpose(x, { perm: [1, 2, 0] }), { perm: [2, 0, 1] })],
    ['times one', Div(Mul(1, x), 1)],
  ])('%s goes', async (_, value) => {
    expect(await optimized(Relu(value), inputs)).toEqual(['Relu']);
  });

  test.each([
    ['a Cast down and back', Cast(Cast(x, { to: FLOAT16 }), { to: FLOAT })],
    ['a Cast through integers', Cast(Cast(x, { to: INT32 }), { to: FLOAT })],
    ['a reversing Slice', Slice(x, [-1], [-END], [1], [-1])],
    ['a Pad that shifts', Pad(x, [0, 1, 0, 0, -1, 0])],
    ['a Transpose of equal axes', Transpose(x, { perm: [0, 2, 1] })],
    ['an Expand that adds an axis', Expand(x, [1, 1, 1, 1])],
    ['a one that adds an axis', Mul(x, tensorOf([1], [1, 1, 1, 1]))],
    ['nearly one', Mul(x, 1 + 2 ** -23)],
    ['one over', Div(1, x)],
  ])('%s stays', async (_, value) => {
    expect(await optimized(value, inputs, { scale: 1e-3 })).not.toEqual([]);
  });

  test('chains become one step', async () => {
    const perm = [1, 2, 0];
    expect(await optimized(Transpose(Transpose(x, { perm }), { perm }), inputs)).toEqual(['Transpose']);
    expect(await optimized(Reshape(Flatten(Unsqueeze(x, [1])), [-1, 2]), inputs)).toEqual(['Reshape']);
  });

  test('an old Softmax is flattened only if it spans several axes', async () => {
    const softmax = (axis) => optimized(op.Softmax(x, { axis }), { x: ['n', 'm', 'k'] }, { opset: 11 });
    expect(await softmax(2)).toEqual(['Softmax']);
    expect(await softmax(1)).toContain('Reshape');
  });

  test('a Reshape that copies a dimension from another keeps it', async () => {
    expect(await optimized(Reshape(Reshape(x, [-1, 8]), [0, 2, 4]), inputs)).toEqual(['Reshape', 'Reshape']);
  });
});

describe('shape arithmetic', () => {
  const dim = (of, axis) => Unsqueeze(Gather(Shape(of), BigInt(axis)), [0]);
  const target = (...dims) => Concat(...dims, { axis: 0 });
  const inputs = { x: ['n', 's', 8], y: ['n', 's', 8] };
  const heads = Div(dim(x, 2), [4]);

  test.each([[{ n: 2, s: 5 }], [{ n: 0, s: 5 }], [{ n: 2, s: 0 }]])(
    'a target of the input’s own dimensions becomes a constant: %j',
    async (sizes) => {
      const result = Reshape(Relu(x), target(dim(x, 0), dim(x, 1), heads, [4]));
      expect(await optimized(result, inputs, { sizes })).toEqual(['Relu', 'Reshape']);
    },
  );

  test('one dimension that moves becomes -1', async () => {
    expect(await optimized(Reshape(x, target([2], dim(x, 0), [4])), { x: ['n', 8] })).toEqual(['Reshape']);
  });

  test('two that move are read at run time', async () => {
    const result = Reshape(x, target(dim(x, 1), dim(x, 0), [8]));
    expect(await optimized(result, inputs, { sizes: { n: 2 } })).toContain('Shape');
  });

  test('dimensions of the same name are not taken to be equal', async () => {
    const feeds = { x: random.tensor([2, 6, 8]), y: random.tensor([3, 4, 8]) };
    expect(await optimized(Reshape(x, Shape('y')), inputs, { feeds })).toContain('Shape');
  });

  test('sees through the way PyTorch exports expand', async () => {
    const asked = target(dim(x, 0), [-1], [8]);
    const ones = op.ConstantOfShape(Shape(asked), { value: tensorOf([1], [1], 'int64') });
    const result = Relu(Expand(x, op.Where(op.Equal(asked, Mul(ones, -1n)), ones, asked)));
    expect(await optimized(result, inputs)).toEqual(['Relu']);
  });

  test('a difference of dimensions may be negative', async () => {
    const result = op.Equal(Sub(dim(x, 0), dim(x, 1)), [-1]);
    expect(await optimized(result, inputs, { sizes: { n: 2, s: 3 } })).toContain('Equal');
  });

  test('known dimensions need no operator', async () => {
    const size = Cast(Slice(Shape(x), [-1], [END]), { to: FLOAT });
    expect(await optimized(Div(x, op.Sqrt(size)), inputs)).toHaveLength(1);
  });
});

describe('constants and common subexpressions', () => {
  const inputs = { x: [3, 4] };

  test('a constant expression is folded', async () => {
    const weights = Transpose(Mul(random.tensor([4, 3]), op.Exp(2)));
    expect(await optimized(Sub(x, weights), inputs)).toEqual(['Sub']);
  });

  test('a large broadcast is left for run time', async () => {
    expect(await optimized(op.ReduceMax(Expand(random.tensor([600]), [600, 1])), inputs)).toContain('Expand');
  });

  test('a tied weight is not transposed in every run', async () => {
    const table = random.tensor([5000, 64]);
    const result = MatMul(Gather(table, 'ids'), Transpose(table));
    expect(await optimized(result, { ids: { dtype: 'int64', shape: [2] } })).not.toContain('Transpose');
  });

  test('equal nodes merge, through equal constants', async () => {
    const branch = () => op.Softmax(op.CumSum(x, 1n));
    expect(await optimized(Concat(branch(), branch(), { axis: 0 }), inputs)).toEqual(['CumSum', 'Softmax', 'Concat']);
  });

  test('nodes that differ in an attribute or in operand order do not', async () => {
    const results = [LeakyRelu(x, { alpha: 0.1 }), LeakyRelu(x, { alpha: 0.2 }), Sub(x, 2), Sub(2, x)];
    expect(await optimized(results, inputs)).toHaveLength(4);
  });

  test('two outputs may come to share a value', async () => {
    expect(await optimized([Relu(x), Relu(x), Identity(x)], inputs)).toEqual(['Relu']);
  });
});

describe('convolutions', () => {
  const inputs = { x: ['n', 4, 6, 6] };
  const weights = () => random.tensor([6, 2, 3, 3]);
  const conv = (of = x, attributes = {}) => Conv(of, weights(), { group: 2, ...attributes });
  const channels = (shape = [6]) => random.tensor(shape, 'float32', { min: 0.5, max: 2 });
  const normalized = (of) => BatchNormalization(of, channels(), channels(), channels(), channels(), { epsilon: 0.1 });
  const others = (plan) => plan.filter((name) => !/Conv|Transpose/.test(name));

  test.each([
    ['BatchNormalization', normalized(conv())],
    ['BatchNormalization and a bias', normalized(Conv(x, weights(), channels(), { group: 2 }))],
    ['a grouped ConvTranspose', normalized(ConvTranspose(x, random.tensor([4, 3, 2, 2]), { group: 2 }))],
    ['arithmetic by channel', Sub(Div(Add(Mul(channels([6, 1, 1]), conv()), channels([1, 6, 1, 1])), 3), 1)],
    ['zero padding', conv(Pad(x, [0, 0, 1, 2, 0, 0, 0, 1]), { pads: [1, 0, 0, 2] })],
  ])('absorb %s', async (_, result) => {
    expect(others(await optimized(result, inputs))).toEqual([]);
  });

  const shared = conv();
  test.each([
    ['a factor along the width', Mul(conv(x, { pads: [1, 1, 1, 1] }), channels())],
    ['being subtracted', Sub(channels([6, 1, 1]), conv())],
    ['BatchNormalization of a shared result', [normalized(shared), shared]],
    ['reflection', conv(Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], { mode: 'reflect' }))],
    ['padding with ones', conv(Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], 1))],
    ['cropping', conv(Pad(x, [0, 0, -1, 0, 0, 0, 0, 0]))],
    ['padding under auto_pad', conv(Pad(x, [0, 0, 1, 1, 0, 0, 0, 0]), { auto_pad: 'SAME_UPPER' })],
  ])('do not absorb %s', async (_, result) => {
    expect(others(await optimized(result, inputs))).toHaveLength(1);
  });

  test('shared weights are not changed for their other reader', async () => {
    const tied = weights();
    const results = [normalized(Conv(x, tied, { group: 2 })), Conv(Relu(x), tied, { group: 2 })];
    expect(await optimized(results, inputs)).not.toContain('BatchNormalization');
  });
});
