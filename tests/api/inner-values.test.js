// Feeding and fetching inner values, plans and partial runs.
import { tensor } from 'weftnn';
import { build, named, op } from '../passes/expressions.js';
import { expectCloseToScale } from '../support/compare.js';
import { model, node, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { affine, affineFeeds, affineResults, expectFailure, floats, withModel } from './support.js';

const random = rng(1);
const row = (...values) => tensorOf(values, [1, values.length]);

test('a value that optimisation removed says to use keep', () =>
  withModel(affine, {}, async (loaded) => {
    await expectFailure(loaded.run(affineFeeds, { outputs: ['sum'] }), 'invalid-input', /keep: \["sum"\]/);
    await expectFailure(loaded.run({ sum: row(1, 2, 3) }), 'invalid-input', /keep: \["sum"\]/);
    await expectFailure(loaded.run({ ...affineFeeds, b: tensor([0, 0, 0]) }), 'invalid-input', /keep: \["b"\]/);
  }));

test.each([{ keep: ['sum'] }, { optimize: false }])('with %j it is fetched and fed', (options) =>
  withModel(affine, options, async (loaded) => {
    expect(await loaded.run(affineFeeds, { outputs: ['sum', 'y', 'sum'] })).toEqual({
      sum: row(10, -8, 15),
      ...affineResults,
    });
    expect(await loaded.run({ sum: row(-1, 2, 3) })).toEqual({ y: row(0, 2, 3) });
    expect(await loaded.run({ ...affineFeeds, sum: row(-1, 2, 3) })).toEqual({ y: row(0, 2, 3) });
    expect(await loaded.run({}, { outputs: [] })).toEqual({});
    await expectFailure(loaded.run({ sum: tensor([[1n, 2n, 3n]]) }), 'invalid-input', /"sum" is int64/);
  }),
);

test('a packed weight is fetched as the file has it, and a kept one can be replaced for a run', async () => {
  const w = random.tensor([19, 13]);
  const bytes = model({
    nodes: [node('MatMul', ['x', 'w'], 'y')],
    inputs: { x: floats(1, 19) },
    outputs: ['y'],
    initializers: { w },
  });
  expect(await withModel(bytes, {}, (loaded) => loaded.run({}, { outputs: ['w'] }))).toEqual({ w });
  await withModel(affine, { keep: ['w'] }, async (loaded) => {
    expect(
      await loaded.run({
        ...affineFeeds,
        w: tensor([
          [0, 30, 0],
          [0, 0, 1],
        ]),
      }),
    ).toEqual({ y: row(1, 10, 2) });
    expect(await loaded.run(affineFeeds)).toEqual(affineResults);
  });
});

describe('optimisation refuses an inner value, or treats it as the plain graph does', () => {
  const {
    Add,
    Concat,
    Conv,
    Div,
    Erf,
    Gather,
    Identity,
    MatMul,
    MaxPool,
    Mul,
    Neg,
    Relu,
    Reshape,
    Shape,
    Sigmoid,
    Tanh,
    Transpose,
  } = op;
  const filters = () => random.tensor([4, 4, 1, 1]);
  const share = (value, use) => use(value);

  test.each([
    ['duplicates', [2, 3], Add(Tanh(Neg('x')), Sigmoid(Identity(Neg('x'))))],
    ['transposes that cancel', [3, 3], share(Transpose(Tanh('x')), (t) => Add(Neg(Transpose(t)), t))],
    [
      'a fused product',
      [2, 4],
      share(Tanh('x'), (t) => Neg(Relu(Add(Add(MatMul(t, random.tensor([4, 4])), random.tensor([4])), t)))),
    ],
    ['a transposed operand', [3, 3], share(Transpose(Tanh('x')), (t) => Add(MatMul('x', t), Neg(t)))],
    ['a spelt-out Gelu', [5], share(Neg('x'), (n) => Tanh(Mul(Mul(n, Add(Erf(Div(n, Math.SQRT2)), 1)), 0.5)))],
    [
      'shape arithmetic',
      ['n', 4],
      share(Neg('x'), (n) => Tanh(Reshape(n, Concat(Gather(Shape(n), [0]), [2, 2], { axis: 0 })))),
    ],
    [
      'a channels-last network',
      [1, 4, 4, 4],
      share(Relu(Conv('x', filters())), (a) => [
        Transpose(a),
        Reshape(a, [-1]),
        MaxPool(Add(Conv(Mul(a, random.tensor([4, 1, 1])), filters()), a), { kernel_shape: [2, 2] }),
      ]),
    ],
    [
      'a channels-last value that is also an output',
      [1, 4, 4, 4],
      share(Conv('x', filters()), (a) => [a, Neg(Conv(Sigmoid(a), filters()))]),
    ],
  ])('%s', async (_, shape, results) => {
    const { bytes, feeds } = build(results, { x: shape });
    await withModel(bytes, { optimize: false }, async (plain) => {
      const names = (await plain.plan()).flatMap((step) => step.outputs);
      const values = await plain.run(feeds, { outputs: names });
      for (const name of names) {
        const other = values[name].dtype === 'float32' ? random.tensor(values[name].shape) : values[name];
        for (const keep of [[], [name]]) {
          await withModel(bytes, { keep }, async (optimized) => {
            for (const args of [[feeds, { outputs: [name] }], [{ ...feeds, [name]: other }]]) {
              const outcome = await optimized.run(...args).catch((error) => error);
              if (outcome instanceof Error && keep.length === 0) expect(outcome.message).toContain(`keep: ["${name}"]`);
              else expectCloseToScale({ [name]: outcome }, { [name]: await plain.run(...args) }, 1e-5);
            }
          });
        }
      }
    });
  });
});

test('plan lists what would run', () =>
  withModel(affine, { optimize: false }, async (loaded) => {
    const steps = [
      { op: 'MatMul', name: 'multiply', inputs: ['x', 'w'], outputs: ['product'] },
      { op: 'Add', name: 'add', inputs: ['product', 'b'], outputs: ['sum'] },
      { op: 'Relu', name: 'rectify', inputs: ['sum'], outputs: ['y'] },
    ].map((step) => ({ ...step, device: 'cpu' }));
    expect(await loaded.plan()).toEqual(steps);
    expect(await loaded.plan({ outputs: ['sum'] })).toEqual(steps.slice(0, 2));
    expect(await loaded.plan({ inputs: ['product'] })).toEqual(steps.slice(1));
    await expectFailure(loaded.plan({ inputs: [] }), 'invalid-input', /missing input "x"/);
  }));

test('more requests than the caches hold stay right', () => {
  const nodes = Array.from({ length: 50 }, (_, i) => node('Add', [`v${i}`, 'v0'], `v${i + 1}`));
  return withModel(
    model({ nodes, inputs: { v0: floats() }, outputs: ['v50'] }),
    { optimize: false },
    async (loaded) => {
      const { signal } = new AbortController();
      const steps = Array.from({ length: 100 }, (_, i) => i % 51);
      const results = await Promise.all(
        steps.map((i) => loaded.run({ v0: tensor(1) }, { outputs: [`v${i}`], signal })),
      );
      expect(results).toEqual(steps.map((i) => ({ [`v${i}`]: tensor(i + 1) })));
    },
  );
});

describe.each([true, false])('partialRun (optimize: %s)', (optimize) => {
  const { Add, Conv, Mul, RandomUniformLike, Relu, Softmax, Tanh } = op;

  test('returns what the rest needs, even from inside a channels-last network', async () => {
    const tower = (x) => Tanh(Relu(Conv(x, random.tensor([4, 2, 3, 3]))));
    const { bytes, feeds } = build(Mul(tower('a'), tower('b')), { a: [1, 2, 5, 6], b: [1, 2, 5, 6] });
    await withModel(bytes, { optimize }, async (loaded) => {
      const known = await loaded.partialRun({ a: feeds.a });
      expect(Object.keys(known)).toHaveLength(1);
      expect(known).not.toHaveProperty('a');
      expect(await loaded.run({ ...known, b: feeds.b })).toEqual(await loaded.run(feeds));
      expect(await loaded.partialRun(feeds)).toEqual(await loaded.run(feeds));
      expect(await loaded.partialRun({})).toEqual({});
    });
  });

  test('leaves random operators to the later runs', () => {
    const { bytes, feeds } = build(Add(RandomUniformLike('x'), named('summary', Softmax('x'))), { x: [8] });
    return withModel(bytes, { optimize }, async (loaded) => {
      const known = await loaded.partialRun(feeds);
      expect(Object.keys(known).sort()).toEqual(['summary', 'x']);
      expect(await loaded.run(known)).not.toEqual(await loaded.run(known));
    });
  });
});
