// The cost graph of a model: measured by the profiler, or estimated from the file.
import { estimateCosts, formatProfile, parseProfile, partition } from 'weftnn/pipeline';
import { floats, liveBytes, peakOf } from '../api/support.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { loadWeft } from '../support/weft.js';
import { layerFeeds, layerFields, layers, WEIGHT_BYTES, WIDTH } from './stage-models.js';

const ROWS_BYTES = 3 * WIDTH * 4;
const sizesOf = ({ nodes }) =>
  Object.fromEntries(nodes.map((n) => [n.id, [n.description, n.activationBytes, n.parameterBytes]]));

async function profileOf(bytes, feeds, options, loadOptions) {
  const loaded = await loadWeft(bytes, loadOptions);
  return loaded.profile(feeds, { runs: 1, warmup: 0, ...options }).finally(() => loaded.dispose());
}

test.each([false, true])('a profile has a node for each input and fusion (worker: %s)', async (worker) => {
  const profile = await profileOf(layers, layerFeeds(1), { filter: 'Gather' }, { worker });
  const { costGraph } = profile;
  expect(sizesOf(costGraph)).toEqual({
    x: ['Input', ROWS_BYTES, 0],
    rows: ['Input', 16, 0],
    early: ['MatMul+Relu', ROWS_BYTES, WEIGHT_BYTES],
    h2: ['MatMul+Tanh', ROWS_BYTES, WEIGHT_BYTES],
    skip: ['MatMul+Add', ROWS_BYTES, WEIGHT_BYTES],
    y: ['Gather', 2 * WIDTH * 4, 0],
  });
  expect(costGraph.edges.map(String).sort()).toEqual([
    'early,h2',
    'early,skip',
    'h2,skip',
    'rows,y',
    'skip,y',
    'x,early',
  ]);
  expect(costGraph.nodes.reduce((sum, { forwardMs }) => sum + forwardMs, 0)).toBeCloseTo(profile.ms, 6);

  const plan = await partition(profile, { stages: 2 });
  expect(plan.stages.flatMap(({ nodes }) => nodes).sort()).toEqual(Object.keys(sizesOf(costGraph)).sort());
  expect(sizesOf(await parseProfile(await formatProfile(profile)))).toEqual(sizesOf(costGraph));
});

test.each([false, true])('backward times are measured where there is a derivative (worker: %s)', async (worker) => {
  // Large enough for any clock to see.
  const feeds = { ...layerFeeds(1), x: rng(1).tensor([2000, WIDTH]) };
  const fields = {
    ...layerFields,
    nodes: [...layerFields.nodes, node('ArgMax', 'skip', 'best'), node('Neg', 'best', 'negated')],
    outputs: ['y', 'negated'],
  };
  const timed = async (options) => {
    const { costGraph } = await profileOf(model(fields), feeds, options, { worker, threads: 1 });
    return costGraph.nodes.filter(({ backwardMs }) => backwardMs > 0).map(({ id }) => id);
  };
  const before = await liveBytes();
  expect(await timed({ backward: true })).toEqual(['early', 'h2', 'skip', 'y']);
  expect(await timed({})).toEqual([]);
  expect(await liveBytes()).toBe(before);
});

test('changes of layout are charged to the convolutions', async () => {
  const random = rng(2);
  const feeds = { x: random.tensor([1, 4, 6, 6]) };
  const nodes = [node('Conv', ['x', 'w'], 'a'), node('Relu', 'a', 'b'), node('Conv', ['b', 'w'], 'y')];
  const bytes = model({ nodes, inputs: feeds, outputs: ['y'], initializers: { w: random.tensor([4, 4, 3, 3]) } });
  const profile = await profileOf(bytes, feeds);
  expect(profile.operators.map(({ op }) => op)).toContain('Transpose');
  expect(sizesOf(profile.costGraph)).toEqual({
    x: ['Input', 576, 0],
    b: ['Conv+Relu', 256, 576],
    y: ['Conv', 64, 576],
  });
  expect(profile.costGraph.nodes.reduce((sum, { forwardMs }) => sum + forwardMs, 0)).toBeCloseTo(profile.ms, 6);
});

test('a node is charged for its subgraphs, and a sequence for all its items', async () => {
  const branch = (op) =>
    graph({
      nodes: [node(op, ['item', 'w'], 'z')],
      outputs: { z: floats(1, 2) },
      initializers: { w: tensorOf([1, 2]) },
    });
  const feeds = { x: rng(3).tensor([3, 2]), at: tensorOf([1], [], 'int64'), flag: tensorOf([1], [], 'bool') };
  const nodes = [
    node('SplitToSequence', 'x', 'items'),
    node('SequenceAt', ['items', 'at'], 'item'),
    node('If', 'flag', 'y', { then_branch: branch('Add'), else_branch: branch('Mul') }),
  ];
  const { costGraph, ms } = await profileOf(model({ nodes, inputs: feeds, outputs: ['y'] }), feeds);
  expect(sizesOf(costGraph)).toMatchObject({ items: ['SplitToSequence', 24, 0], y: ['If', 8, 16] });
  expect(costGraph.edges).toContainEqual(['item', 'y']);
  expect(costGraph.nodes.reduce((sum, { forwardMs }) => sum + forwardMs, 0)).toBeCloseTo(ms, 6);
});

test('an estimate has a node for each layer, grows with the batch, and loads no weight', async () => {
  let small;
  const peak = await peakOf(async () => {
    small = await estimateCosts(layers);
  });
  expect(peak).toBeLessThan(WEIGHT_BYTES);
  const large = await estimateCosts(layers, { dims: { batch: 3000, count: 2 } });
  expect(sizesOf(large)).toEqual({
    x: ['Input', 1000 * ROWS_BYTES, 0],
    rows: ['Input', 16, 0],
    early: ['MatMul+Relu', 1000 * ROWS_BYTES, WEIGHT_BYTES],
    h2: ['MatMul+Tanh', 1000 * ROWS_BYTES, WEIGHT_BYTES],
    y: ['MatMul+Add+Gather', 2 * WIDTH * 4, WEIGHT_BYTES],
  });
  expect(large.nodes[2].forwardMs).toBeGreaterThan(100 * small.nodes[2].forwardMs);
});
