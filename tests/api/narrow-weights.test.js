import { expectCloseToScale } from '../support/compare.js';
import { graph, node, model as onnxModel, tensorOf, valuesOf } from '../support/onnx.js';
import { loadWeft, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(4);
const uniform = (shape, dtype) => random.tensor(shape, dtype, { min: -1, max: 1 });

// onnxruntime would otherwise round the activations of a 4-bit product to int8.
const PLAIN = { graphOptimizationLevel: 'disabled' };

// The root mean square of rounding to a step is the step over √12, and that of the weights is 1 over √3.
const BOUNDS = { float16: 2 ** -11, int8: 0.6 / 127, int4: 0.6 / 8 };

const single = (op, inputs, feed, w, attributes) => ({
  nodes: [node(op, inputs, ['y'], attributes)],
  feeds: { x: feed },
  w,
});
const CASES = {
  MatMul: single('MatMul', ['x', 'w'], uniform([3, 71]), uniform([71, 67])),
  'batched MatMul': single('MatMul', ['x', 'w'], uniform([3, 47]), uniform([2, 47, 53])),
  Gemm: single('Gemm', ['x', 'w'], uniform([3, 71]), uniform([67, 71]), { transB: 1 }),
  Gather: single('Gather', ['w', 'x'], tensorOf([0, 70, 5, 33], [4], 'int64'), uniform([71, 67])),
  Conv: single('Conv', ['x', 'w'], uniform([1, 23, 5, 5]), uniform([21, 23, 3, 3])),
  ConvTranspose: single('ConvTranspose', ['x', 'w'], uniform([1, 21, 4, 4]), uniform([21, 23, 3, 3])),
};

async function narrowed({ nodes, feeds, w }, weights) {
  const bytes = onnxModel({ nodes, inputs: feeds, outputs: { y: { dtype: w.dtype } }, initializers: { w }, opset: 21 });
  const model = await loadWeft(bytes);
  let report;
  const file = await model.save({ format: 'onnx', weights, onNarrowed: (list) => (report = list) });
  return { bytes, model, file, report };
}

function relativeError(actual, expected) {
  const [a, b] = [valuesOf(actual), valuesOf(expected)];
  return Math.hypot(...a.map((value, i) => value - b[i])) / Math.hypot(...b);
}

describe.each(Object.keys(BOUNDS))('%s', (weights) => {
  test.each(Object.keys(CASES))('%s is smaller, near the original, and the same on onnxruntime', async (name) => {
    const { feeds, w } = CASES[name];
    const { bytes, model, file, report } = await narrowed(CASES[name], weights);
    const dtype = weights === 'int4' && w.shape.length > 2 ? 'int8' : weights;
    expect(report).toMatchObject([{ name: 'w', dtype, elements: w.data.length }]);
    expect(report[0].relativeError).toBeLessThan(BOUNDS[dtype]);
    expect(file.length).toBeLessThan(bytes.length * { float16: 0.53, int8: 0.29, int4: 0.2 }[dtype]);

    const [actual, exact] = [await runWeft(file, feeds), await runNative(bytes, feeds)];
    // Products by integer weights round their activations to 16 bits.
    expectCloseToScale(actual, await runNative(file, feeds, PLAIN), dtype === 'float16' ? 1e-5 : 2 ** -15);
    expect(relativeError(actual.y, exact.y)).toBeLessThan(2 * BOUNDS[dtype]);
    expectCloseToScale(await model.run(feeds), exact, 1e-5);
  });

  test('the reported error is that of the stored weight', async () => {
    const { nodes, w } = CASES.Gather;
    const feeds = { x: tensorOf([...Array(71).keys()], [71], 'int64') };
    const { file, report } = await narrowed({ nodes, feeds, w }, weights);
    const { y } = await runNative(file, feeds, PLAIN);
    expect(report[0].relativeError).toBeCloseTo(relativeError(y, w), 7);
    expect(report[0].maxError).toBeCloseTo(Math.max(...y.data.map((value, i) => Math.abs(value - w.data[i]))), 7);
  });

  test('zeros stay zeros, and a weight that does not fit stays as it is', async () => {
    const filled = (value) => ({ ...CASES.MatMul, w: tensorOf(new Float32Array(71 * 67).fill(value), [71, 67]) });
    const { file } = await narrowed(filled(0), weights);
    expect((await runWeft(file, CASES.MatMul.feeds)).y.data.every((value) => value === 0)).toBe(true);
    for (const value of [Number.NaN, ...(weights === 'float16' ? [1e6, 1e-9] : [Infinity])]) {
      expect((await narrowed(filled(value), weights)).report).toEqual([]);
    }
  });
});

test.each(['int8', 'int4'])('%s products do not expand their weights, in float16 models too', async (weights) => {
  for (const dtype of ['float32', 'float16']) {
    const feeds = { x: uniform([3, 64], dtype) };
    const { model, file } = await narrowed({ ...CASES.MatMul, feeds, w: uniform([64, 64], dtype) }, weights);
    const narrow = await loadWeft(file);
    expect((await narrow.plan()).map(({ op }) => op)).not.toContain('DequantizeLinear');
    expect(relativeError((await narrow.run(feeds)).y, (await model.run(feeds)).y)).toBeLessThan(2 * BOUNDS[weights]);
  }
});

test('a weight that two branches share is stored once, and one that is added is not quantised', async () => {
  const { feeds, w } = CASES.MatMul;
  const branch = (out) => graph({ nodes: [node('MatMul', ['x', 'w'], [out])], outputs: [out] });
  const nodes = [node('If', ['flag'], ['y'], { then_branch: branch('a'), else_branch: branch('b') })];
  const { bytes, file, report } = await narrowed(
    { nodes, feeds: { ...feeds, flag: tensorOf([1], [], 'bool') }, w },
    'int8',
  );
  expect([report.length, file.length < 0.3 * bytes.length]).toEqual([1, true]);
  expect((await narrowed(single('Add', ['x', 'w'], uniform([67]), w), 'int8')).report).toEqual([]);
  await expect(narrowed(CASES.MatMul, 'int3')).rejects.toThrow(/weights is "int3"/);
});

describe.each(['int8', 'int4'])('%s weights that branches share, as in a merged decoder', (weights) => {
  const x = uniform([3, 64]);
  const w = uniform([64, 64]);
  const flagged = (flag) => ({ x, flag: tensorOf([flag], [], 'bool') });
  const branch = (nodes, out) => graph({ nodes, outputs: { [out]: { dtype: 'float32' } } });
  const product = (out, input = 'x') => node('MatMul', [input, 'w'], [out]);
  const choice = (out, then, otherwise) => node('If', ['flag'], [out], { then_branch: then, else_branch: otherwise });
  const either = (out) =>
    choice(
      out,
      branch([product(`${out}_then`)], `${out}_then`),
      branch([node('Neg', ['x'], [`${out}_x`]), product(`${out}_else`, `${out}_x`)], `${out}_else`),
    );

  test.each([
    ['two branches', [either('y')]],
    ['nested branches', [choice('y', branch([either('a')], 'a'), branch([either('b')], 'b'))]],
    ['a branch and the main graph', [either('a'), product('y', 'a')]],
  ])('in %s load in onnxruntime at its default level, and stay narrow here', async (_, nodes) => {
    const { bytes, file } = await narrowed({ nodes, feeds: flagged(1), w }, weights);
    expect(file.length).toBeLessThan(0.35 * bytes.length);
    const narrow = await loadWeft(file);
    expect((await narrow.plan()).map(({ op }) => op)).not.toContain('DequantizeLinear');
    const again = await narrow.save({ format: 'onnx' });
    for (const feeds of [flagged(0), flagged(1)]) {
      const exact = await runNative(bytes, feeds);
      expectCloseToScale(await narrow.run(feeds), await runNative(file, feeds, PLAIN), 2 ** -14);
      for (const written of [file, again]) {
        const { y } = await runNative(written, feeds, { graphOptimizationLevel: 'all' });
        expect(relativeError(y, exact.y)).toBeLessThan(3 * BOUNDS[weights]);
      }
    }
  });
});
