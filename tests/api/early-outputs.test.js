// On several threads, outputs that are ready early are copied out while the run goes on.
import { load } from 'weftnn';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/native.js';
import { model, node } from '../support/onnx.js';
import { rng } from '../support/random.js';

const random = rng(1);
const SHAPE = [64, 512];
const declared = (dtype, shape = SHAPE) => ({ dtype, shape });
const feedsOf = () => ({ x: random.tensor(SHAPE) });

// Every output but `y` is followed by a long product. `Relu` would overwrite `first` if it were no output.
const bytes = model({
  nodes: [
    node('MatMul', ['x', 'w'], ['first']),
    node('Relu', ['first'], ['positive']),
    node('Greater', ['first', 'x'], ['flags']),
    node('ArgMax', ['first'], ['small'], { axis: 1 }),
    node('Split', ['first'], ['top', 'bottom'], { axis: 0, num_outputs: 2 }),
    node('MatMul', ['positive', 'w'], ['second']),
    node('MatMul', ['second', 'w'], ['y']),
  ],
  inputs: feedsOf(),
  initializers: { w: random.tensor([512, 512]) },
  outputs: {
    y: declared('float32'),
    first: declared('float32'),
    flags: declared('bool'),
    small: declared('int64', [64, 1]),
    top: declared('float32', [32, 512]),
    bottom: declared('float32', [32, 512]),
    second: declared('float32'),
  },
});

let loaded;
beforeAll(async () => {
  loaded = await load(bytes, { threads: 3 });
});
afterAll(() => loaded.dispose());

test("a model with many outputs gives onnxruntime's", async () => {
  const feeds = feedsOf();
  const { y, first, second } = await runNative(bytes, feeds);
  const results = await loaded.run(feeds);
  for (const [name, expected] of Object.entries({ y, first, second }))
    expectCloseToScale(results[name], expected, 1e-5);
});

test.each([
  ['all outputs', () => ({}), {}],
  ['runs in slices', () => ({}), { signal: new AbortController().signal }],
  ['a feed that replaces one result of a node', () => ({ top: random.tensor([32, 512]) }), {}],
  ['outputs in another order', () => ({}), { outputs: ['second', 'y', 'first'] }],
])('overlapping runs keep their own results, with %s', async (_, moreFeeds, options) => {
  const feeds = Array.from({ length: 6 }, () => ({ ...feedsOf(), ...moreFeeds() }));
  const runAll = (threads) => Promise.all(feeds.map((one) => loaded.run(one, { ...options, threads })));
  const bitsOf = (runs) =>
    runs.map((results) => Object.entries(results).map(([name, { data }]) => [name, data.join()]));
  expect(bitsOf(await runAll(3))).toEqual(bitsOf(await runAll(1)));
});
