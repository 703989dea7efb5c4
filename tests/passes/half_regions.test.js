import { memory } from 'weftnn';
import { expectClose } from '../support/compare.js';
import { tensorOf, valuesOf } from '../support/dtypes.js';
import { runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, outer, subgraph, withModel } from './expressions.js';

const { Add, Cast, Div, Floor, Gather, If, MatMul, Mul, Neg, Reshape, Softmax, Sub, Transpose } = op;
const random = rng(4);
const x = 'x';
const options = { dtype: 'float16', scale: 4e-3 };
const half = (values, shape) => tensorOf(values, shape, 'float16');
const casts = (plan) => plan.filter((name) => name === 'Cast').length;

test('a connected region is converted once on each side', async () => {
  const hidden = Softmax(MatMul(x, random.tensor([80, 64], 'float16')));
  const result = Softmax(Transpose(Reshape(hidden, [-1, 8])));
  expect(casts(await optimized(result, { x: ['n', 80] }, options))).toBe(2);
});

test('data that only moves stays in float16', async () => {
  const result = Transpose(Gather(random.tensor([9, 4], 'float16'), 'ids'));
  expect(await optimized(result, { ids: { dtype: 'int64', shape: [3] } }, options)).toEqual(['Gather', 'Transpose']);
});

test.each([0, 1])('a weight may be looked up outside a branch and multiplied inside it (%d)', async (condition) => {
  const table = random.tensor([80, 80], 'float16');
  const rows = outer(Gather(table, [1, 5]));
  const product = () => MatMul(rows, outer(table));
  const result = If('c', { then_branch: subgraph(product()), else_branch: subgraph(Neg(product())) });
  const feeds = { c: tensorOf([condition], [], 'bool') };
  expect(await optimized(result, { c: { dtype: 'bool', shape: [] } }, { ...options, feeds })).toContain('If');
});

test('the model’s own Casts and step functions still see float16', async () => {
  const results = [
    named('rounded', Sub(Cast(Cast('wide', { to: 10 }), { to: 1 }), 'wide')),
    named('floor', Floor(Mul(x, 3))),
  ];
  const feeds = { x: half([1 / 3]), wide: tensorOf([2049]) };
  const { bytes } = build(results, { x: [1], wide: { dtype: 'float32', shape: [1] } }, options);
  expect(await runWeft(bytes, feeds)).toEqual({ rounded: tensorOf([-1]), floor: half([1]) });
});

test('a kept value is float16, and can be fed', async () => {
  const { bytes } = build(named('y', Add(named('k', Mul(x, 2)), x)), { x: [1] }, options);
  await withModel(bytes, { keep: ['k'] }, async (loaded) => {
    expect(await loaded.run({ x: half([3]) }, { outputs: ['k', 'y'] })).toEqual({ k: half([6]), y: half([9]) });
    expect(await loaded.run({ x: half([3]), k: half([1]) })).toEqual({ y: half([4]) });
  });
});

test('a widened weight is held once', async () => {
  const { bytes } = build(MatMul(x, random.tensor([480, 480], 'float16')), { x: [1, 480] }, options);
  const before = (await memory()).liveBytes;
  const held = await withModel(bytes, {}, async () => (await memory()).liveBytes - before);
  expect(held).toBeLessThan(5 * 480 * 480);
});

describe('a value beyond 65,504 stays finite, as on onnxruntime,', () => {
  const large = Mul(x, 400);
  const back = (value) => named('y', Div(value, 400));
  const image = half([250, 240, 230, 220], [1, 1, 2, 2]);
  const check = async (result, feeds) => {
    const { bytes } = build(result, feeds, { ...options, feeds });
    const expected = await runNative(bytes, feeds);
    expect(valuesOf(expected.y).filter((value) => !Number.isFinite(value))).toHaveLength(0);
    expectClose(await runWeft(bytes, feeds), expected);
  };
  const doubled = tensorOf([1, 1, 2, 2]);

  test.each([
    ['a nearest Resize', op.Resize(large, null, doubled)],
    ['a linear Resize', op.Resize(large, null, doubled, { mode: 'linear' })],
    ['MaxPool', op.MaxPool(large, { kernel_shape: [1, 2] })],
    ['Pad', op.Pad(large, [0, 0, 1, 0, 0, 0, 0, 1], { mode: 'edge' })],
    ['DepthToSpace', op.DepthToSpace(Reshape(large, [1, 4, 1, 1]), { blocksize: 2 })],
    ['Trilu', op.Trilu(large)],
    ['CumSum', op.CumSum(large, 3n)],
    ['Floor', Floor(large)],
    ['Abs', op.Abs(large)],
    ['ReduceMax', op.ReduceMax(large, [3])],
    ['Concat with an input', op.Concat(large, x, { axis: 0 })],
    ['Where with an input', op.Where(op.Greater(x, 235), large, x)],
  ])('through %s', (_, result) => check(back(result), { x: image }));

  test.each([
    ['Greater', op.Greater(large, Mul(x, 300))],
    ['ArgMin', op.ArgMin(large, { axis: 3 })],
    ['a Cast to int32', op.Div(Cast(large, { to: 6 }), tensorOf([999], [], 'int32'))],
  ])('into %s', (_, result) => check(named('y', Cast(result, { to: 1 })), { x: image }));

  test('from the Cast of an integer product', () => {
    const sum = op.MatMulInteger(x, tensorOf(Array(30).fill(64), [30, 1], 'int8'));
    return check(named('y', Mul(Cast(sum, { to: 10 }), 2 ** -10)), {
      x: tensorOf(Array(30).fill(100), [1, 30], 'uint8'),
    });
  });

  test('from the Cast of a float', () => check(back(Cast(x, { to: 10 })), { x: tensorOf([1e5, -2e6]) }));

  test('from arithmetic on constants', () => check(named('y', Div(Mul(half([250]), 400), x)), { x: half([400]) }));
});

test('a Cast down and back up rounds and overflows, though the values move between the two', async () => {
  const feeds = { x: tensorOf([2049, 1e5], [1, 2]) };
  const { bytes } = build(named('y', Cast(Transpose(Cast(x, { to: 10 })), { to: 1 })), feeds, { feeds });
  expect(await runWeft(bytes, feeds)).toEqual({ y: tensorOf([2048, Infinity], [2, 1]) });
});

test('arithmetic on constants does not underflow', async () => {
  const square = Mul(half([1e-4]), 1e-4);
  const feeds = { x: half([0, 1e-4]) };
  const { bytes } = build(Div(x, op.Sqrt(Add(Mul(x, x), square))), feeds, { ...options, feeds });
  expectClose(await runWeft(bytes, feeds), await runNative(bytes, feeds));
});

test('IsInf tells whether float16 would overflow', async () => {
  const { bytes } = build(named('y', op.IsInf(Mul(x, 400))), { x: [2] }, options);
  expect(await runWeft(bytes, { x: half([250, 1]) })).toEqual({ y: tensorOf([1, 0], [2], 'bool') });
});
