import { memory, tensor } from 'weftnn';
import { build, op } from '../passes/expressions.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { affine, affineFeeds, affineResults, expectFailure, floats, liveBytes, peakOf, withModel } from './support.js';

const random = rng(1);
const heapBytes = async () => (await memory()).heapBytes;
const x = random.tensor([65_536]);
const TENSOR = x.data.byteLength;

// First, while the heap is small enough for a leak to make it grow.
test('1,000 loads and disposals leave memory flat', async () => {
  const { bytes, feeds } = build(op.Relu(op.Conv('x', random.tensor([16, 16, 3, 3]))), { x: [1, 16, 4, 4] });
  await runWeft(bytes, feeds);
  const { liveBytes: live, heapBytes: heap } = await memory();
  for (let i = 0; i < 1000; i++) await runWeft(bytes, feeds);
  expect(await memory()).toMatchObject({ liveBytes: live, heapBytes: heap });
});

test('small runs, good and bad, leave memory flat', () =>
  withModel(affine, {}, async (loaded) => {
    const heap = await heapBytes();
    for (let i = 0; i < 50_000; i++) loaded.runSync(affineFeeds);
    for (let i = 0; i < 2000; i++) await loaded.run({ x }).catch(() => {});
    expect(await heapBytes()).toBe(heap);
  }));

describe.each([true, false])('optimize: %s', (optimize) => {
  test('a chain of 1,000 elementwise operators holds three tensors at most, and warm runs do not grow the heap', () => {
    const steps = [['Add', 'x'], ['Tanh'], ['Mul', 'half'], ['Neg'], ['Sub', 'x'], ['Abs'], ['Max', 'x']];
    const nodes = Array.from({ length: 1000 }, (_, i) => {
      const [type, ...others] = steps[i % steps.length];
      return node(type, [i === 0 ? 'x' : `v${i}`, ...others], `v${i + 1}`);
    });
    const bytes = model({ nodes, inputs: { x }, outputs: ['v1000'], initializers: { half: tensor(0.5) } });
    return withModel(bytes, { optimize }, async (loaded) => {
      const peak = await peakOf(() => loaded.run({ x }));
      expect(peak).toBeGreaterThanOrEqual(TENSOR);
      expect(peak).toBeLessThanOrEqual(3 * TENSOR);
      const heap = await heapBytes();
      for (let i = 0; i < 5; i++) await loaded.run({ x });
      expect(await heapBytes()).toBe(heap);
    });
  });

  const { Conv, ConvTranspose, Gemm, MatMul, Transpose } = op;
  test.each([
    ['MatMul', [384, 384], [1, 384], (w) => MatMul('x', w)],
    ['two MatMuls', [384, 384], [1, 384], (w) => MatMul(MatMul('x', w), w)],
    ['a transposed MatMul', [384, 384], [1, 384], (w) => MatMul('x', Transpose(w))],
    ['Gemm', [384, 384], [1, 384], (w) => Gemm('x', w, { transB: 1 })],
    ['Conv', [96, 96, 3, 3], [1, 96, 5, 5], (w) => Conv('x', w, { strides: [2, 2] })],
    ['a depthwise Conv', [1024, 1, 5, 5], [1, 1024, 5, 5], (w) => Conv('x', w, { group: 1024 })],
    ['ConvTranspose', [96, 96, 3, 3], [1, 96, 2, 2], (w) => ConvTranspose('x', w, { strides: [2, 2] })],
  ])('the weight of %s is held once', async (_, weightShape, shape, make) => {
    const w = random.tensor(weightShape);
    const { bytes, feeds } = build(make(w), { x: shape });
    const before = await liveBytes();
    await withModel(bytes, { optimize }, async (loaded) => {
      await loaded.run(feeds);
      expect(((await liveBytes()) - before) / w.data.byteLength).toBeCloseTo(1, 1);
    });
    expect(await liveBytes()).toBe(before);
  });

  test('a branch overwrites a captured value that nothing else needs', () => {
    const branch = (type) => graph({ nodes: [node(type, 'captured', 'result')], outputs: ['result'] });
    const nodes = [
      node('Tanh', 'x', 'captured'),
      node('If', 'c', 'y', { then_branch: branch('Neg'), else_branch: branch('Abs') }),
    ];
    const feeds = { x, c: tensor(true) };
    return withModel(model({ nodes, inputs: feeds, outputs: ['y'] }), { optimize }, async (loaded) => {
      expect(await peakOf(() => loaded.run(feeds))).toBeLessThan(1.5 * TENSOR);
    });
  });

  test('a branch frees a captured value at its last use', () => {
    const branch = graph({
      nodes: [node('ReduceMax', 'x', 'most'), node('Expand', ['most', 'size'], 'result')],
      outputs: ['result'],
      initializers: { size: tensorOf(x.shape, [1], 'int64') },
    });
    const nodes = [node('If', 'c', 'y', { then_branch: branch, else_branch: branch })];
    const feeds = { x, c: tensor(false) };
    return withModel(model({ nodes, inputs: feeds, outputs: ['y'] }), { optimize }, async (loaded) => {
      expect(await peakOf(() => loaded.run(feeds))).toBeLessThan(1.5 * TENSOR);
    });
  });
});

test('resetPeak restarts the peak from the live bytes', async () => {
  await runWeft(model({ nodes: [node('Neg', 'x', 'y')], inputs: { x }, outputs: ['y'] }), { x });
  expect((await memory()).peakBytes).toBeGreaterThanOrEqual(TENSOR);
  const { liveBytes: live, peakBytes } = await memory({ resetPeak: true });
  expect(peakBytes).toBe(live);
});

test('a tensor past the limit is refused, and the engine lives on', async () => {
  const bytes = model({
    nodes: [node('ConstantOfShape', 'size', 'y')],
    inputs: { size: { dtype: 'int64', shape: ['n'] } },
    outputs: { y: floats() },
  });
  await withModel(bytes, {}, async (loaded) => {
    for (const size of [[100_000n, 100_000n, 100_000n], [2n ** 30n], [2n ** 32n, 2n ** 32n]]) {
      await expectFailure(loaded.run({ size: tensor(size) }), 'limit', /ConstantOfShape/);
    }
  });
  expect(await runWeft(affine, affineFeeds)).toEqual(affineResults);
});
