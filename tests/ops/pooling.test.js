import { expectClose } from '../support/compare.js';
import { model, node, tensorOf } from '../support/onnx.js';
import { checkModel, checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { checkAsFloat64, runOperator } from '../support/wide.js';

const random = rng(31);
const ramp = (shape) =>
  tensorOf(
    Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => i + 1),
    shape,
  );
const int64 = (values, shape) => tensorOf(values, shape, 'int64');

function randomWindow({ dilated = true, rank = random.int(1, 3) } = {}) {
  const list = (draw) => Array.from({ length: rank }, (_, axis) => draw(axis));
  const kernel = list(() => random.int(1, 4));
  const dilations = list(() => (dilated ? random.int(1, 2) : 1));
  const sizes = list((axis) => (kernel[axis] - 1) * dilations[axis] + random.int(2, rank === 3 ? 5 : 23));
  const pads = () => list((axis) => random.int(0, kernel[axis] - 1));
  return {
    shape: [random.int(1, 2), random.pick([1, 3, 4, 19]), ...sizes],
    attrs: {
      kernel_shape: kernel,
      dilations,
      strides: list(() => random.int(1, 3)),
      pads: [...pads(), ...pads()],
      ceil_mode: random.int(0, 1),
    },
  };
}

test.each([
  ['MaxPool', 'float32', 1, () => ({})],
  ['MaxPool', 'float64', 1, () => ({})],
  ['MaxPool', 'uint8', 1, () => ({})],
  ['MaxPool', 'int8', 1, () => ({})],
  ['MaxPool', 'float32', 2, () => ({ storage_order: random.int(0, 1) })],
  ['AveragePool', 'float32', 1, () => ({ count_include_pad: random.int(0, 1) })],
  ['LpPool', 'float32', 1, () => ({ p: random.int(1, 3) })],
])('%s of %s with %i outputs, at random windows', async (op, dtype, outputs, more) => {
  for (let i = 0; i < 25; i++) {
    const { shape, attrs } = randomWindow();
    await checkOp(op, [random.tensor(shape, dtype)], { ...attrs, ...more() }, { outputs });
  }
});

test.each(['SAME_UPPER', 'SAME_LOWER', 'VALID'])('auto_pad %s', async (auto_pad) => {
  for (const op of ['MaxPool', 'AveragePool']) {
    await checkOp(op, [random.tensor([1, 2, 7, 10])], { auto_pad, kernel_shape: [2, 3], strides: [2, 2] });
  }
});

describe('a window larger than the input', () => {
  test('gives the one element that onnxruntime gives', async () => {
    const [y] = await checkOp('MaxPool', [ramp([1, 1, 4])], { kernel_shape: [3], dilations: [2], strides: [2] });
    expectClose(y, tensorOf([3], [1, 1, 1]));
  });

  test.each([
    ['MaxPool', 'float32', 1, {}],
    ['MaxPool', 'float32', 2, {}],
    ['MaxPool', 'uint8', 1, {}],
    ['AveragePool', 'float32', 1, {}],
    ['AveragePool', 'float32', 1, { count_include_pad: 1 }],
    ['LpPool', 'float32', 1, {}],
  ])('%s of %s with %i outputs, %j', async (op, dtype, outputs, more) => {
    for (let i = 0; i < 25; i++) {
      const { shape, attrs } = randomWindow({ dilated: false });
      const axis = random.int(0, shape.length - 3);
      const pads = attrs.pads[axis] + attrs.pads[axis + shape.length - 2];
      // From a stride too large on, the output is empty.
      attrs.kernel_shape[axis] = shape[2 + axis] + pads + random.int(1, 2 * attrs.strides[axis] - 1);
      await checkOp(op, [random.tensor(shape, dtype)], { ...attrs, ...more }, { outputs });
    }
  });

  test('QLinearAveragePool', () => {
    const level = [tensorOf([0.5], []), tensorOf([3], [], 'uint8')];
    const inputs = [random.tensor([1, 3, 2, 2], 'uint8'), ...level, ...level];
    return checkOp(
      'com.microsoft.QLinearAveragePool',
      inputs,
      { kernel_shape: [3, 3], strides: [2, 2] },
      { integerAtol: 1 },
    );
  });

  test.each(['MaxPool', 'AveragePool'])('%s after a convolution, with symbolic sizes', (op) => {
    const nodes = [
      node('Conv', ['x', 'w'], ['image']),
      node(op, ['image'], ['y'], { kernel_shape: [7, 7], strides: [7, 7] }),
    ];
    const inputs = { x: { dtype: 'float32', shape: [1, 3, 'height', 'width'] } };
    const bytes = model({ nodes, inputs, outputs: ['y'], initializers: { w: random.tensor([20, 3, 1, 1]) } });
    return checkModel(bytes, { x: random.tensor([1, 3, 4, 15]) });
  });
});

test('AveragePool of float64', () => {
  const { shape, attrs } = randomWindow({ rank: 2 });
  return checkAsFloat64('AveragePool', [random.tensor(shape)], attrs);
});

test('pooling with symbolic sizes', () => {
  const nodes = [
    node('MaxPool', ['x'], ['half'], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] }),
    node('AveragePool', ['half'], ['y'], { kernel_shape: [2, 2], auto_pad: 'SAME_UPPER' }),
  ];
  const inputs = { x: { dtype: 'float32', shape: ['batch', 3, 'height', null] } };
  return checkModel(model({ nodes, inputs, outputs: ['y'] }), { x: random.tensor([2, 3, 9, 12]) });
});

test('pooling over four axes', async () => {
  const x = random.tensor([1, 2, 3, 4, 3, 5]);
  const [y] = await runOperator('MaxPool', [x], { kernel_shape: [3, 4, 3, 5] });
  expectClose(y, (await checkOp('ReduceMax', [x, int64([2, 3, 4, 5])], {}, { constants: [1] }))[0]);
});

test.each([
  ['MaxPool', 5, 2, [7, 9, 10, 17, 19, 20, 22, 24, 25]],
  ['AveragePool', 4, 3, [6, 7.5, 12, 13.5]],
])('%s with ceil_mode keeps partial windows', async (op, size, kernel, expected) => {
  const attrs = { kernel_shape: [kernel, kernel], strides: [2, 2], ceil_mode: 1 };
  const [y] = await runOperator(op, [ramp([1, 1, size, size])], attrs);
  expectClose(y, tensorOf(expected, [1, 1, Math.sqrt(expected.length), Math.sqrt(expected.length)]));
});

test.each([1, 2])('MaxPool with %i outputs keeps a NaN wherever it is in the window', async (outputs) => {
  const [y] = await runOperator(
    'MaxPool',
    [tensorOf([1, 2, NaN, 4, 5, 6, 7], [1, 1, 7])],
    { kernel_shape: [2] },
    { outputs },
  );
  expectClose(y, tensorOf([2, NaN, NaN, 5, 6, 7], [1, 1, 6]));
});

test.each([[[2, 5, 7]], [[1, 19, 7, 7]], [[2, 3, 1, 1]], [[1, 2, 3, 4, 5]]])('global pooling of %j', async (shape) => {
  const x = random.tensor(shape);
  for (const op of ['GlobalAveragePool', 'GlobalMaxPool']) await checkOp(op, [x]);
  for (const p of [1, 2, 3]) await checkOp('GlobalLpPool', [x], { p }, { opset: 21 });
});

test.each([4, 5])('MaxUnpool undoes MaxPool of size %i', async (size) => {
  const x = random.tensor([2, 3, size, size]);
  const attrs = { kernel_shape: [2, 2], strides: [2, 2] };
  const pooled = await checkOp('MaxPool', [x], attrs, { outputs: 2 });
  await checkOp('MaxUnpool', [...pooled, int64(x.shape)], attrs);
});

const unravel = (index, shape) =>
  shape.map((size, axis) => Math.floor(index / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % size);

// Against the definition, because onnxruntime differs from it when three axes are dilated.
test('Col2Im at random windows', async () => {
  for (let i = 0; i < 15; i++) {
    const { shape, attrs } = randomWindow({ rank: random.int(2, 3) });
    const { kernel_shape: block, dilations, strides, pads } = attrs;
    const [batch, , ...image] = shape;
    const blocks = image.map((size, axis) => {
      const padded = size + pads[axis] + pads[axis + image.length];
      return Math.floor((padded - (block[axis] - 1) * dilations[axis] - 1) / strides[axis]) + 1;
    });
    const x = random.tensor([batch, block.reduce((a, b) => a * b, 2), blocks.reduce((a, b) => a * b)]);
    const expected = new Float64Array(batch * 2 * image.reduce((a, b) => a * b));
    x.data.forEach((value, index) => {
      const [plane, ...rest] = unravel(index, [batch * 2, ...block, ...blocks]);
      const at = image.map((_, a) => rest[a] * dilations[a] + rest[a + image.length] * strides[a] - pads[a]);
      if (at.some((position, a) => position < 0 || position >= image[a])) return;
      expected[at.reduce((sum, position, a) => sum * image[a] + position, plane)] += value;
    });
    const [y] = await runOperator('Col2Im', [x, int64(image), int64(block)], { dilations, strides, pads });
    expectClose(y, tensorOf(expected, [batch, 2, ...image]));
  }
});

test.each([
  [{ kernel_shape: [7, 2] }, /does not fit/],
  [{ kernel_shape: [2] }, /rank 3/],
  [{ kernel_shape: [0, 2] }, /kernel_shape/],
  [{ kernel_shape: [2, 2], strides: [0, 1] }, /strides/],
  [{ kernel_shape: [2, 2], pads: [1, 1] }, /4 values in pads/],
  [{ kernel_shape: [2, 2], pads: [-1, 0, 0, 0] }, /pads/],
  [{ kernel_shape: [2, 2], pads: [2 ** 40, 0, 0, 0] }, /limit/],
  [{ kernel_shape: [2 ** 29, 2], dilations: [2 ** 29, 1] }, /limit/],
  [{ kernel_shape: [2, 2], auto_pad: 'SAME' }, /auto_pad/],
])('MaxPool refuses %j', (attrs, message) =>
  expect(runOperator('MaxPool', [ramp([1, 1, 5, 5])], attrs)).rejects.toThrow(message),
);

test('MaxUnpool refuses an index outside its output', () =>
  expect(
    runOperator('MaxUnpool', [ramp([1, 1, 2]), int64([0, 4], [1, 1, 2])], { kernel_shape: [2], strides: [2] }),
  ).rejects.toThrow(/index 4/));
