import { float, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { named, op, optimized } from './expressions.js';

const { Add, Concat, Div, Expand, IsNaN, MatMul, Max, Mul, Neg, Reshape, Shape, Softmax, Transpose, Unsqueeze, Where } =
  op;
const random = rng(5);
const FUSED = 'weft.Attention';
const perm = (x, ...axes) => Transpose(x, { perm: axes });
const bool = (...shape) => ({ dtype: 'bool', shape });
const guard = (p, value = 0) => Where(IsNaN(p), value, p);
const attend = (scores, v = 'v') => MatMul(Softmax(scores), v);
const qk = () => MatMul('q', 'k');
const plain = { q: [2, 3, 11, 4], k: [2, 3, 4, 13], v: [2, 3, 13, 5] };
const tokens = { q: ['b', 's', 3, 4], k: ['b', 't', 3, 4], v: ['b', 't', 3, 6] };
const sizes = { b: 2, s: 29, t: 17 };

test.each([29, 1])('Transposes and scales become strides (%d queries)', async (s) => {
  const scores = MatMul(Mul(perm('q', 0, 2, 1, 3), 0.5), Mul(0.7, perm('k', 0, 2, 3, 1)));
  const y = perm(attend(Add('mask', Div(scores, 1.3)), perm('v', 0, 2, 1, 3)), 0, 2, 1, 3);
  expect(await optimized(y, { ...tokens, mask: ['b', 1, 1, 't'] }, { sizes: { ...sizes, s } })).toEqual([FUSED]);
});

test('a transpose spelled with two Reshapes', async () => {
  const shape = (start, end) => Shape('k', { start, end });
  const flat = Reshape('k', Concat([-1], shape(2, 4), { axis: 0 }), { allowzero: 1 });
  const k = Reshape(perm(flat, 0, 2, 1), Concat(shape(0, 2), shape(3, 4), shape(2, 3), { axis: 0 }), { allowzero: 1 });
  const inputs = { q: ['b', 3, 's', 4], k: ['b', 3, 't', 4], v: ['b', 3, 't', 6] };
  expect(await optimized(attend(MatMul('q', k)), inputs, { sizes })).toEqual([FUSED]);
});

test('Reshapes that mix the matrices stay', async () => {
  const k = Reshape(perm(Reshape('k', [3, 26, 4]), 0, 2, 1), [2, 3, 4, 13]);
  expect(await optimized(attend(MatMul('q', k)), { ...plain, k: [2, 3, 13, 4] })).toContain('Transpose');
});

test.each([
  [2, [2, 2, 3, 7, 4], true],
  [1, [2, 3, 2, 7, 4], false],
])('heads repeated along axis %d', async (axis, expanded, absorbed) => {
  const repeat = (x) => Reshape(Expand(Unsqueeze(x, [axis]), expanded), [2, 6, 7, 4]);
  const y = attend(MatMul('q', perm(repeat('k'), 0, 1, 3, 2)), repeat('v'));
  const plan = await optimized(y, { q: [2, 6, 5, 4], k: [2, 2, 7, 4], v: [2, 2, 7, 4] });
  expect([plan.includes(FUSED), plan.includes('Expand')]).toEqual([true, !absorbed]);
});

test.each([
  [
    'masks of both polarities',
    () => Where('a', -1e4, Where('b', qk(), -30)),
    { a: bool(11, 13), b: bool(2, 1, 11, 1) },
  ],
  ['a bias, a mask and a floor', () => Max(Add(Add(qk(), 'a'), 'b'), -2), { a: [3, 11, 13], b: [2, 1, 1, 13] }],
  ['a scale after the bias', () => Div(Add(qk(), 'a'), 3), { a: [13] }],
  ['factors known only at run time', () => Mul('b', MatMul(Div('q', 'a'), 'k')), { a: [1], b: [3, 1, 1] }],
  ['a mask that adds axes', () => Add(qk(), 'a'), { a: [2, 1, 1, 1, 1, 13] }],
  ['a mask that adds queries and keys', () => Add(qk(), 'a'), { q: [2, 3, 1, 4], k: [2, 3, 4, 1], a: [11, 13] }],
  ['matrices', qk, { q: [11, 4], k: [4, 13], v: [13, 5] }],
  ['one head of K and V', qk, { k: [2, 1, 4, 13], v: [13, 5] }],
  ['one head of K only', qk, { q: [11, 4], k: [2, 1, 4, 13] }],
  ['rank 5', qk, { q: [2, 2, 3, 1, 4], k: [2, 2, 1, 4, 13], v: [2, 1, 13, 5] }],
])('fuses %s', async (_, scores, inputs) => {
  expect(await optimized(attend(scores()), { ...plain, ...inputs }, { scale: 1e-4 })).toEqual([FUSED]);
});

test.each([0, 1, 2, 3, 4, 5])('any permutations (%d)', async () => {
  const inputs = {};
  const [q, k, v] = Object.entries(plain).map(([name, shape]) => {
    const axes = random.shuffle([0, 1, 2, 3]);
    inputs[name] = shape.map((_, i) => shape[axes.indexOf(i)]);
    return perm(name, ...axes);
  });
  expect(await optimized(perm(attend(MatMul(q, k), v), ...random.shuffle([1, 0, 3, 2])), inputs)).toEqual([FUSED]);
});

test.each([
  ['minus infinity', -Infinity, (p) => p],
  ['minus infinity, guarded', -Infinity, guard],
  ['infinity, guarded', Infinity, guard],
  ['the lowest float', -3.4028234663852886e38, (p) => p],
])('a row masked with %s', async (_, value, finish) => {
  const mask = tensorOf(
    Array.from({ length: 11 * 13 }, (_, i) => (i < 20 ? value : 0)),
    [11, 13],
  );
  const y = MatMul(finish(Softmax(Add(qk(), 'mask'))), 'v');
  expect(await optimized(y, { ...plain, mask: mask.shape }, { feeds: { mask } })).toEqual([FUSED]);
});

test.each(
  [
    ['a softmax along another axis', () => MatMul(Softmax(qk(), { axis: 2 }), 'v')],
    ['weights that are an output', () => ((p) => [named('p', p), MatMul(p, 'v')])(Softmax(qk()))],
    ['scores that are read elsewhere', () => ((s) => [Neg(s), attend(Mul(s, 2))])(qk())],
    ['a guard that is not zero', () => MatMul(guard(Softmax(qk()), 1), 'v')],
    ['division by the scores', () => attend(Div(1e-3, qk()))],
    ['a fill that is not constant', () => attend(Where('a', qk(), 'b')), { a: bool(13), b: [13] }],
    ['another function of the scores', () => attend(op.LeakyRelu(qk(), { alpha: float(0.2) }))],
    ['a vector of values', () => attend(qk()), { v: [13] }],
    ['constant values', () => attend(qk(), random.tensor([13, 5]))],
    ['float64', () => attend(qk()), {}, { dtype: 'float64' }],
  ].map(([name, result, inputs, options]) => ({ name, result, inputs, options })),
)('leaves $name', async ({ result, inputs, options }) => {
  expect(await optimized(result(), { ...plain, ...inputs }, options)).not.toContain(FUSED);
});

test('a factor that is no scalar stays outside', async () => {
  const plan = await optimized(attend(MatMul(Mul('q', 'a'), 'k'), Mul('v', 2)), { ...plain, a: [4] }, { scale: 1e-4 });
  expect(plan).toHaveLength(3);
});
