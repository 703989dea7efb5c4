import { tensor } from 'weftnn';
import { importModel, ops, trace } from 'weftnn/ops';
import { expectClose } from '../support/compare.js';
import { loadNative, runNative } from '../support/native.js';
import { graph, model, node } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { failure, readAll, start } from './support.js';

const random = rng(5);
const positive = (shape) => random.tensor(shape, 'float32', { min: 0.5, max: 1 });
const drawWeights = () => ({
  'conv.weight': random.tensor([3, 2, 1, 1]),
  scale: random.tensor([3]),
  bias: random.tensor([3]),
  mean: random.tensor([3]),
  variance: positive([3]),
  epsilon: positive([]),
  shared: random.tensor([2]),
  inner: random.tensor([2]),
  offset: random.tensor([1]),
});

/** Weights in a subgraph, captured by one, and as an input's default. */
function build({ inner, ...initializers }) {
  const branch = (nodes, name, own = {}) =>
    graph({ nodes, outputs: { [name]: { dtype: 'float32' } }, initializers: own });
  return model({
    inputs: {
      x: { dtype: 'float32', shape: ['batch', 2, 2, 2] },
      flag: { dtype: 'bool', shape: [] },
      offset: { dtype: 'float32', shape: [1] },
    },
    outputs: { y: { dtype: 'float32', shape: ['batch', 3, 2, 2] } },
    initializers,
    nodes: [
      node('Conv', ['x', 'conv.weight'], 'c'),
      node('BatchNormalization', ['c', 'scale', 'bias', 'mean', 'variance'], 'n'),
      node('If', 'flag', 'chosen', {
        then_branch: branch([node('Mul', ['n', 'inner'], 'm'), node('Add', ['m', 'shared'], 'a')], 'a', { inner }),
        else_branch: branch([node('Sub', ['n', 'shared'], 'b')], 'b'),
      }),
      node('Sum', ['chosen', 'epsilon', 'offset'], 'y'),
    ],
  });
}

const own = drawWeights();
const other = drawWeights();
const pick = (names) => Object.fromEntries(names.map((name) => [name, other[name]]));
const feedsFor = (flag, batch = 2) => ({ x: random.tensor([batch, 2, 2, 2]), flag: tensor(flag) });
const TOLERANCE = { atol: 1e-5 };

let imported;
beforeAll(async () => {
  await start();
  imported = await importModel(build(own));
});

test('tells parameters from other constants, under the names of the file', () => {
  const { mean, variance, epsilon, ...params } = own;
  expectClose(readAll(imported.params), params, { rtol: 0, atol: 0 });
  expect(Object.keys(imported.params)).toHaveLength(6);
  expect(Object.keys(imported.buffers).sort()).toEqual(['epsilon', 'mean', 'variance']);
  expect(imported.inputs[0]).toEqual({ name: 'x', dtype: 'float32', shape: ['batch', 2, 2, 2] });
});

test.each([[[]], [['inner']], [['shared', 'mean', 'offset']], [Object.keys(own)]])(
  'with other values for %j, runs and saves as a file that has them',
  async (names) => {
    const params = { ...imported.params, ...pick(names) };
    const reference = await loadNative(build({ ...own, ...pick(names) }));
    const saved = await imported.save(params, { format: 'onnx' });
    const traced = trace((weights, feeds) => {
      const { y } = imported.fn(weights, feeds);
      expect(y.shape).toEqual([feeds.x.shape[0], 3, 2, 2]);
      return { y: ops.identity(y) };
    });
    for (const feeds of [feedsFor(true), feedsFor(false, 3)]) {
      const expected = await reference.run(feeds);
      expectClose(readAll(imported.fn(pick(names), feeds)), expected, TOLERANCE);
      expectClose(readAll(traced(params, feeds)), expected, TOLERANCE);
      expectClose(await runNative(saved, feeds), expected, TOLERANCE);
      expectClose(
        await runNative(await traced.save({ format: 'onnx' }), { ...readAllPlain(params), ...feeds }),
        expected,
        TOLERANCE,
      );
    }
    await reference.dispose();
  },
);

const readAllPlain = (values) =>
  readAll(Object.fromEntries(Object.entries(values).map(([k, v]) => [k, ops.identity(v)])));

test.each([
  [{ nope: 1 }, feedsFor(true), /"nope", which is no weight/],
  [{ scale: tensor([1]) }, feedsFor(true), /"scale" is float32 \[1\]: expected float32 \[3\]/],
  [{}, { flag: tensor(true) }, /missing input "x"/],
  [{}, { ...feedsFor(true), z: 1 }, /no input "z"/],
  [{}, { x: tensor([1]), flag: tensor(true) }, /"x" is float32 \[1\]: expected/],
])('refuses wrong weights or feeds, eagerly and in a trace: %#', (params, feeds, message) => {
  for (const fn of [imported.fn, trace(imported.fn)]) expect(failure(() => fn(params, feeds)).message).toMatch(message);
});

test('a disposed model is an error, but functions traced from it go on', async () => {
  const copy = await importModel(imported.graph(pick(['bias'])));
  const feeds = feedsFor(true);
  const traced = trace((inputs) => copy.fn(copy.params, inputs));
  traced(feeds);
  copy.dispose();
  expect(failure(() => copy.fn({}, feeds)).code).toBe('disposed');
  expectClose(readAll(traced(feeds)), await runNative(build({ ...own, ...pick(['bias']) }), feeds), TOLERANCE);
});
