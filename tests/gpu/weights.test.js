// Weights that are larger than a buffer, or that never all lie in the heap.
import { load } from 'weftnn';
import { importModel, init } from 'weftnn/ops';
import { peakOf } from '../api/support.js';
import * as tiny from '../generate/tiny.js';
import { build, op, withModel } from '../passes/expressions.js';
import { expectCloseToScale } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { ADAPTERS, callsOf, leftToCpu, onBareDevice } from './support.js';

const MOST_BYTES = 2 ** 14;
const random = rng(5);
const folder = tiny.folders();
const onGpu = onBareDevice();

describe.each(ADAPTERS)('on %s with small buffers', (adapter) => {
  const small = onBareDevice(adapter);
  beforeAll(() => {
    const limits = { maxBufferSize: MOST_BYTES, maxStorageBufferBindingSize: MOST_BYTES };
    Object.defineProperty(small.device, 'limits', { value: limits });
  });

  async function check(source, feedsOf) {
    const [expected, saved] = await withModel(source, {}, async (model) => [
      await model.run(feedsOf(model)),
      await model.save(),
    ]);
    const buffers = await callsOf(small.device, 'createBuffer', () =>
      withModel(source, small, async (model) => {
        expect(await leftToCpu(model)).toEqual([]);
        expectCloseToScale(await model.run(feedsOf(model)), expected);
        expect(Buffer.compare(await model.save(), saved)).toBe(0);
      }),
    );
    const STORAGE = 128;
    expect(buffers.filter(([{ size, usage }]) => usage & STORAGE && size > MOST_BYTES)).toEqual([]);
  }

  const ids = tensorOf([0, 700, 63, 64, 333], [5], 'int64');
  const scales = (...shape) => random.tensor(shape, 'float32', { min: 0.01, max: 0.02 });
  test.each([
    [
      'a product with an epilogue',
      (x) => op.Relu(op.Add(op.MatMul(x, random.tensor([32, 301])), random.tensor([301]))),
    ],
    [
      'int8 weights',
      (x) => op.MatMul(x, op.DequantizeLinear(random.tensor([32, 701], 'int8'), scales(701), { axis: 1 })),
    ],
    [
      '4-bit weights',
      (x) =>
        op['com.microsoft.MatMulNBits'](x, random.tensor([1100, 1, 16], 'uint8'), scales(1100), {
          K: 32,
          N: 1100,
          bits: 4,
          block_size: 32,
        }),
    ],
    ['a table', (x) => op.Add(op.ReduceSum(x), op.Gather(random.tensor([701, 30]), 'ids'))],
  ])('%s is held in pieces', (_, result) => {
    const feeds = { x: random.tensor([3, 32]), ids };
    return check(build(result('x'), feeds, { feeds }).bytes, () => feeds);
  });

  test('so is the embedding of a GGUF file, which also gives the logits', () =>
    check(tiny.gguf(tiny.GGUF_KEYS, tiny.ggufTensors(true)), (model) =>
      tiny.promptFeeds(model, [[3, 268, 100, 230, 7]]),
    ));
});

test("a decoder's weights pass through the heap one at a time", async () => {
  const layers = 40;
  const weights = tiny.WEIGHTS.flatMap((weight) => {
    if (!weight.name.includes('layers.')) return [weight];
    const copy = (_, layer) => ({ ...weight, name: weight.name.replace('.0.', `.${layer}.`) });
    return weight.name.includes('.0.') ? Array.from({ length: layers }, copy) : [];
  });
  const file = tiny.safetensors(weights);
  const config = JSON.stringify({ ...tiny.CONFIG, num_hidden_layers: layers });
  const dir = folder(tiny.checkpoint({ 'config.json': config, 'model.safetensors': file }));
  expect(await peakOf(async () => (await load(dir, onGpu)).dispose())).toBeLessThan(file.length / 4);
});

test('a model on the GPU can be edited and imported, and an edited graph can go there', async () => {
  const { bytes, feeds } = build(op.Tanh(op.MatMul('x', random.tensor([64, 80]))), { x: [2, 64] });
  const expected = await runWeft(bytes, feeds);
  await init();
  for (const [from, to] of [
    [onGpu, {}],
    [{}, onGpu],
  ]) {
    const graph = await withModel(bytes, from, (model) => model.graph());
    expectCloseToScale(await runWeft(graph, feeds, to), expected);
    const imported = await importModel(graph);
    expect(Object.values(imported.params).map(({ shape }) => shape)).toEqual([[64, 80]]);
    imported.dispose();
    graph.dispose();
  }
});
