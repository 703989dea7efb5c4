import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { load, memory } from 'weftnn';
import { hold, init, ops, scope, tensor, trace } from 'weftnn/ops';
import { adamW, cosineDecay, crossEntropy, meanSquaredError, sgd, trainer } from 'weftnn/train';
import { readAll, sum } from '../eager/support.js';
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';
import { runNative } from '../support/native.js';
import { rng } from '../support/random.js';

beforeAll(() => init({ threads: 2 }));

const random = rng(3);
const paramsOf = (training) => scope(() => readAll(training.params));
const valuesOf = ({ data }) => [...data];
// Jest compares long arrays slowly.
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const saved = async (training) => digest(await training.save());
const failure = (code, message) => expect.objectContaining({ code, message: expect.stringMatching(message) });

const PARAMS = { table: random.tensor([11, 301]), w: random.tensor([301, 67], 'float32', { min: -0.1, max: 0.1 }) };
const scores = ({ table, w }, ids, isTraining) => ops.matMul(ops.dropout(ops.gather(table, ids), 0.2, isTraining), w);
const loss = (params, { ids, labels }) => crossEntropy(scores(params, ids, true), labels);
const batch = (ids, labels = ids) => ({
  ids: tensorOf(ids, undefined, 'int64'),
  labels: tensorOf(labels, undefined, 'int64'),
});
const BATCH = batch([1, 5, 10, 5]);
const optimizer = adamW({ learningRate: cosineDecay(0.01, 50), clipNorm: 1 });
const start = (options) => trainer(loss, PARAMS, optimizer, { seed: 1, ...options });
const run = (training, steps) => Array.from({ length: steps }, () => training.step(BATCH));

describe('a step', () => {
  test('follows the gradient, at the rate of its schedule, from one trace', () => {
    const half = ({ x }, scale) => ops.mul(sum(ops.mul(x, x)), scale);
    const training = trainer(half, { x: tensor([3, 4]) }, sgd({ learningRate: (step) => [0.5, 0.25][step] }));
    expect([training.step(0.5), training.gradientNorm]).toEqual([12.5, 5]);
    expect(training.step(1)).toBe(6.25);
    expect(valuesOf(paramsOf(training).x)).toEqual([0.75, 1]);
    expect([training.stepCount, training.traceCount]).toEqual([2, 1]);
    expect(() => training.step(1)).toThrow(/the learning rate of step 2 is undefined/);
  });

  test('reads no parameter that it has already updated', () => {
    const x = hold(tensor([1, 2]));
    const training = trainer(({ a, b }) => sum(ops.mul(a, b)), { a: x, b: x }, sgd({ learningRate: 0.5 }));
    training.step();
    training.step();
    expect(Object.values(paramsOf(training)).map(valuesOf)).toEqual([
      [0.25, 0.5],
      [0.25, 0.5],
    ]);
    expect(valuesOf(x.read())).toEqual([1, 2]);
  });

  test('is in place, and copies only the parameters that a handle shares', async () => {
    const params = { big: random.tensor([1 << 18]) };
    const training = trainer(({ big }) => sum(ops.exp(big)), params, adamW());
    const growth = async () => {
      const { liveBytes } = await memory({ resetPeak: true });
      training.step();
      return Math.round(((await memory()).peakBytes - liveBytes) / params.big.data.byteLength);
    };
    training.step();
    // The one is the gradient.
    expect(await growth()).toBe(1);
    const held = training.params;
    const before = digest(held.big.read().data);
    expect([await growth(), await growth()]).toEqual([2, 1]);
    expect(digest(held.big.read().data)).toBe(before);
    expect(digest(paramsOf(training).big.data)).not.toBe(before);
  });

  test('gives the same bits at any thread count, and to rounding with recomputation', async () => {
    const losses = run(start(), 4);
    expectClose(tensor(run(start({ recompute: 'auto' }), 4)), tensor(losses));
    expect(() => run(start({ memoryBudget: 1000 }), 1)).toThrow(/budget/i);
    await init({ threads: 1 });
    expect(run(start(), 4)).toEqual(losses);
    expect(run(start({ seed: 2 }), 4)).not.toEqual(losses);
    await init({ threads: 2 });
  });

  test('takes any size from one trace, given a signature', () => {
    const list = { dtype: 'int64', shape: ['n'] };
    const [general, special] = [start({ signature: [{ ids: list, labels: list }] }), start()];
    for (const ids of [[1, 2], [3], [4, 5, 6]])
      expect(general.step(batch(ids))).toBeCloseTo(special.step(batch(ids)), 5);
    expect([general.traceCount, special.traceCount]).toEqual([1, 3]);
  });

  test('adds up updates that are too small for a half', () => {
    const training = trainer(({ x }) => sum(x), { x: tensorOf([1], [1], 'float16') }, sgd({ learningRate: 2 ** -14 }));
    for (let i = 0; i < 64; i++) training.step();
    expect(paramsOf(training).x).toEqual(tensorOf([1 - 2 ** -8], [1], 'float16'));
  });

  test('carries state, and returns other results', () => {
    const objective = ({ x }, by, { total }) => [sum(x), { total: ops.add(total, by) }, { x, total }];
    const options = { state: { total: tensor(10) }, hasAux: true };
    const training = trainer(objective, { x: tensor([1]) }, sgd({ learningRate: 1 }), options);
    training.step(2);
    const [value, aux] = training.step(3);
    expect([value, readAll(aux)]).toEqual([0, { x: tensor([0]), total: tensor(12) }]);
    expect(() => training.step(tensor([1, 2]))).toThrow(/float32 \[2] for state.total: expected float32 \[]/);
    expect([readAll(training.state), paramsOf(training)]).toEqual([{ total: tensor(15) }, { x: tensor([-1]) }]);
  });
});

describe('a failed step changes nothing', () => {
  test.each([
    ['an index out of range', batch([1, 5, 11, 5], [1, 1, 1, 1]), /Gather.*11.*trainer\.test\.js/s],
    ['a label out of range', batch([1, 5, 10, 5], [1, 1, 67, 1]), /67 classes/],
    ['too few labels', batch([1, 5, 10, 5], [1]), /expected int64 \[4]/],
    ['too little data', { ...BATCH, ids: { ...BATCH.ids, data: new BigInt64Array(1) } }, /4/],
  ])('%s', async (_, bad, message) => {
    const training = start();
    run(training, 2);
    const before = await saved(training);
    expect(() => training.step(bad)).toThrow(message);
    expect(await saved(training)).toBe(before);
    expect(run(training, 2)).toEqual(run(start(), 4).slice(2));
  });

  test.each([
    [-2, /the loss is nan/i],
    [-1, /the norm of the gradients is inf/i],
  ])('a square root of 1 + %d', (shift, message) => {
    const training = trainer(({ x }, by) => ops.sqrt(ops.add(x, by)), { x: tensor(1) }, adamW());
    expect(() => training.step(shift)).toThrow(failure('operator-failed', message));
    expect([training.stepCount, paramsOf(training)]).toEqual([0, { x: tensor(1) }]);
  });
});

describe('a checkpoint', () => {
  test('resumes exactly, in another trainer or in the same one', async () => {
    const training = start();
    run(training, 3);
    const bytes = await training.save();
    const rest = run(training, 3);
    const end = await saved(training);
    for (const resumed of [start({ seed: 99 }), training]) {
      resumed.restore(bytes);
      expect(resumed.stepCount).toBe(3);
      expect(run(resumed, 3)).toEqual(rest);
      expect(await saved(resumed)).toBe(end);
    }
  });

  test('of version 1 still loads', () => {
    // Written after one step of this trainer with the seed 5, from x = [3, 4] and a count of 0.
    const objective = ({ x }, { count }) => [ops.mul(sum(ops.mul(x, x)), 0.5), { count: ops.add(count, 1) }];
    const rule = sgd({ learningRate: 0.5, momentum: 0.5 });
    const training = trainer(objective, { x: tensor([0, 0]) }, rule, { state: { count: 0n } });
    training.restore(readFileSync(new URL('checkpoint-version-1.weft', import.meta.url)));
    expect([training.stepCount, training.step()]).toEqual([1, 3.125]);
    expect([valuesOf(paramsOf(training).x), training.state.count.read().data[0]]).toEqual([[0, 0], 2n]);
  });

  const other = (params, rule = optimizer) => trainer(loss, params, rule).save();
  const edited = (edit) => async (bytes) => {
    const text = new TextDecoder().decode(await (await load(bytes)).save({ format: 'json' }));
    return (await load(new TextEncoder().encode(edit(text)))).save();
  };
  const flipped = (at) => (bytes) => bytes.with(at, bytes.at(at) ^ 1);
  test.each([
    ['truncated', (bytes) => bytes.subarray(0, -100), 'invalid-model', /truncated/],
    ['empty', () => new Uint8Array(0), 'invalid-model', /empty/],
    ['damaged in a weight', flipped(-5000), 'invalid-model', /damaged/],
    ['damaged in its header', flipped(100), 'invalid-model', /damaged/],
    ['a model', () => trace((x) => ops.relu(x)).save({ args: [1] }), 'invalid-model', /a model, not a checkpoint/],
    ['newer', edited((text) => text.replace(/(weftnn.checkpoint": *)"1"/, '$1"2"')), 'unsupported', /version 2/],
    ['of another optimiser', () => other(PARAMS, sgd()), 'invalid-input', /optimiser sgd, but this trainer uses adamW/],
    ['short of a parameter', () => other({ table: PARAMS.table }), 'invalid-input', /lacks params.w/],
    ['with a parameter more', () => other({ ...PARAMS, b: 1 }), 'invalid-input', /has params.b, which/],
    ['of another shape', () => other({ ...PARAMS, w: 1 }), 'invalid-input', /params.w as float32 \[], but.*\[301, 67]/],
    ['no bytes', () => 'file.weft', 'invalid-input', /expected bytes/],
  ])('is refused if it is %s', async (_, make, code, message) => {
    const training = start();
    const before = await training.save();
    const bad = await make(before);
    expect(() => training.restore(bad)).toThrow(failure(code, message));
    expect(await saved(training)).toBe(digest(before));
  });
});

test('the trained model runs in native onnxruntime', async () => {
  const training = start();
  run(training, 30);
  const signature = [{ dtype: 'int64', shape: ['n'], name: 'ids' }];
  const model = trace((ids) => ({ best: ops.argMax(scores(training.params, ids, false), { axis: 1, keepdims: 0 }) }), {
    signature,
  });
  const { best } = await runNative(await model.save({ format: 'onnx' }), { ids: BATCH.ids });
  expect(valuesOf(best)).toEqual(valuesOf(BATCH.labels));
});

test('disposing frees everything', async () => {
  const { liveBytes } = await memory();
  const training = start();
  run(training, 2);
  training.restore(await training.save());
  training.dispose();
  expect((await memory()).liveBytes).toBeLessThanOrEqual(liveBytes);
  expect(() => training.step(BATCH)).toThrow(failure('disposed', /trainer/));
});

test.each([
  [() => sgd({ lr: 0.1 }), /sgd has no option "lr"/],
  [() => sgd({ nesterov: true }), /needs a momentum/],
  [() => adamW({ beta2: 1 }), /beta2 is 1/],
  [() => adamW({ learningRate: -1 }), /learningRate is -1/],
  [() => trainer(loss, PARAMS, adamW), /expected sgd\(\) or adamW\(\)/],
  [() => trainer(loss, {}, optimizer), /no tensor/],
  [() => trainer(loss, { ids: BATCH.ids }, optimizer), /params.ids is int64 \[4]: expected a tensor of floats/],
  [() => trainer(loss, { 'a.b': 1, a: { b: 1 } }, optimizer), /two tensors are called params.a.b/],
  [() => trainer(({ w }) => w, PARAMS, optimizer).step(), /\[301, 67]/],
  [() => start({ hasAux: true }).step(BATCH), /expected \[loss, aux]/],
  [() => meanSquaredError(tensor([[1], [2]]), [1, 2]), /are float32 \[2]: expected float32 \[2, 1]/],
  [() => crossEntropy(tensor([[1, 2]]), tensor([[0, 1]]), { weights: [2] }), /one for each of 2 classes/],
  [() => crossEntropy(tensor([[1, 2]]), [0], { reduction: 'max' }), /reduction is "max"/],
])('a mistake is named (%#)', (mistake, message) => {
  expect(mistake).toThrow(message);
});

test('a loss refuses targets of another shape when only a run can tell', () => {
  const matrix = { dtype: 'float32', shape: [null, null] };
  const loss = trace((y, targets) => meanSquaredError(y, targets), { signature: [matrix, matrix] });
  const y = tensor([[1], [2]]);
  expect([...loss(y, tensor([[1], [4]])).read().data]).toEqual([2]);
  expect(() => loss(y, tensor([[1, 4]]))).toThrow(/Concat.*\[1, 2, 1].*\[1, 1, 2]/);
});

test('a loss refuses integer predictions, and labels whose open sizes turn out to be transposed', () => {
  expect(() => meanSquaredError(tensorOf([1], [1], 'int32'), tensor([1.5]))).toThrow('expected floats');
  const signature = [
    { dtype: 'float32', shape: [null, null, 2] },
    { dtype: 'int64', shape: [null, null] },
  ];
  const traced = trace((logits, labels) => crossEntropy(logits, labels), { signature });
  const logits = [
    [
      [0, 0],
      [0, 0],
    ],
  ];
  expect(traced(logits, [[0, 1]]).read().data[0]).toBeCloseTo(Math.LN2);
  expect(() => traced(logits, [[0], [1]])).toThrow(/\[1, 1, 2\] and \[1, 2, 1\]/);
});
