import { memory } from 'weftnn';
import { tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, outer, subgraph, withModel } from './expressions.js';

const { Add, Cast, Floor, Gather, If, MatMul, Mul, Neg, Reshape, Softmax, Sub, Transpose } = op;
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
