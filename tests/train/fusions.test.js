// The operators that only backward graphs use, against native onnxruntime on the same portable graph.
import { init, ops, trace } from 'weftnn/ops';
import { grad } from 'weftnn/train';
import { planOf } from '../passes/expressions.js';
import { checkModel } from '../support/oracle.js';
import { rng } from '../support/random.js';

beforeAll(() => init());

const random = rng(5);
/** Small whole numbers make ties, and sums that are exact in any order. */
const whole = (shape) => {
  const made = random.tensor(shape, 'float32', { min: -2, max: 2 });
  return { ...made, data: made.data.map(Math.round) };
};

/** Checks the gradients of `fn` by all its inputs, and returns their plan. The batch of `x` may be a symbol. */
async function planned(fn, shapes, batch = shapes.x[0]) {
  const feeds = Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, whole(shape)]));
  const specs = Object.entries(shapes).map(([name, shape]) => [
    name,
    { dtype: 'float32', shape: name === 'x' ? shape.with(0, batch) : shape },
  ]);
  const gradients = grad((inputs) => ops.reduceSumSquare(fn(inputs), { keepdims: 0 }));
  const traced = trace((inputs) => Object.values(gradients(inputs)), { signature: [Object.fromEntries(specs)] });
  const bytes = await traced.save({ format: 'onnx' });
  await checkModel(bytes, feeds, { scale: 1e-5 });
  return (await planOf(bytes)).map(({ op }) => op);
}

describe.each([3, 'batch'])('with a batch of %s', (batch) => {
  test.each([
    [[8, 8], { kernel_shape: [2, 2], strides: [2, 2] }],
    [[9, 7], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] }],
    [[9, 8], { kernel_shape: [2, 3], strides: [2, 1], dilations: [1, 2], ceil_mode: 1 }],
    [[6, 7], { kernel_shape: [3, 2], strides: [1, 3], auto_pad: 'SAME_LOWER' }],
    [[11], { kernel_shape: [3], strides: [2], pads: [1, 0] }],
  ])('MaxPool of %j, %j, in both layouts', async (sizes, attributes) => {
    const shapes = { x: [3, 2, ...sizes], w: [7, 2, ...sizes.map(() => 1)] };
    const last = await planned(({ x, w }) => ops.maxPool(ops.relu(ops.conv(x, w)), attributes), shapes, batch);
    expect(last).toEqual(expect.arrayContaining(['weft.MaxPool', 'weft.MaxPoolGradient', 'weft.WherePositive']));
    const first = await planned(({ x }) => ops.maxPool(x, attributes), { x: shapes.x }, batch);
    expect(first).toContain('weft.MaxPoolGradient');
  });

  test.each([
    [8, [3, 3], { pads: [1, 1, 1, 1] }],
    [7, [3, 3], { pads: [1, 1, 1, 1], strides: [2, 2] }],
    [2, [2, 5], { pads: [0, 3, 2, 4], strides: [1, 3], dilations: [3, 2] }],
    [13, [1, 3], {}],
  ])('depthwise filters for %d channels of %j, %j', async (group, kernel, attributes) => {
    const shapes = { x: [3, group, 10, 9], w: [group, 1, ...kernel] };
    const plan = await planned(({ x, w }) => ops.conv(x, w, { group, ...attributes }), shapes, batch);
    expect(plan).toContain('weft.DepthwiseGradient');
  });

  test("Winograd's algorithm, on weights that are inputs", async () => {
    const shapes = { x: [3, 16, 15, 14], w: [20, 16, 3, 3] };
    expect(await planned(({ x, w }) => ops.conv(x, w, { pads: [1, 1, 1, 1] }), shapes, batch)).not.toContain(
      'weft.ConvTranspose',
    );
  });
});
