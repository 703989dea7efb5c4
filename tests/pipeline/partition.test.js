import { partition, simulate, stageGraphs, withStages } from 'weftnn/pipeline';
import { rng } from '../support/random.js';
import { bruteForce, evaluate, placedNodes, range } from './brute-force.js';
import { costNode, graphOf, randomGraph, transformerGraph } from './cost-graphs.js';

const FEATURES = {
  workers: (random) => ({ stages: undefined, workers: random.int(1, 5) }),
  'spare workers': (random, { stages = random.int(1, 3) }) => ({
    stages,
    workers: Math.min(stages + random.int(1, 3), 5),
  }),
  'no replicas': () => ({ replicate: false }),
  bandwidth: (random) => ({ bandwidth: random.int(2000, 20000) }),
  machines: (random) => ({ workersPerMachine: random.int(1, 3), networkBandwidth: random.int(300, 2000) }),
  memory: (random) => ({ memory: random.int(70, 320) }),
  recompute: () => ({ recompute: true }),
  inference: (_, { memory }) => ({ mode: 'inference', recompute: false, memory: memory && memory / 3 + 30 }),
  'fill and drain': (random) => ({ schedule: 'fill-drain', batches: random.int(1, 4) }),
};

/** Checks that the plan is valid, and that its own figures are true. */
function checkPlan(graph, nodes, plan, options) {
  const stageOf = (id) => plan.stages.findIndex((stage) => stage.nodes.includes(id));
  expect(plan.stages.flatMap((stage) => stage.nodes).sort()).toEqual(graph.nodes.map(({ id }) => id).sort());
  expect(graph.edges.filter(([from, to]) => stageOf(from) > stageOf(to))).toEqual([]);
  expect([stageOf('in'), stageOf('item')]).toEqual([0, stageOf(graph.edges.find(([, to]) => to === 'item')[0])]);
  const placed = nodes.map(({ id }) => stageOf(id));
  expect(new Set(placed).size).toBe(options.stages ?? plan.stages.length);
  const workers = plan.stages.map(({ firstWorker, replicas }) => range(firstWorker, replicas));
  expect(workers.flat()).toEqual(range(0, options.workers ?? options.stages).filter((w) => workers.flat().includes(w)));
  if (options.replicate === false) expect(workers.flat()).toHaveLength(workers.length);
  const { ms, memories } = evaluate(nodes, placed, workers, options);
  expect(plan.bottleneckMs).toBeCloseTo(ms, 9);
  expect(plan.stages.map((stage) => stage.memoryBytes)).toEqual(memories);
  expect(Math.max(...memories)).toBeLessThanOrEqual(options.memory ?? Infinity);
}

const SEEDS = Number(process.env.WEFTNN_PLAN_SEEDS ?? 1);

test('equals brute force with every combination of options', async () => {
  const features = Object.values(FEATURES);
  const cases = SEEDS * 2 ** features.length;
  let refused = 0;
  for (let seed = 0; seed < cases; seed++) {
    const random = rng(seed);
    const graph = randomGraph(random, random.int(4, 6));
    const options = { stages: random.int(1, 4) };
    for (const [bit, feature] of features.entries())
      if ((seed >> bit) & 1) Object.assign(options, feature(random, options));
    const nodes = await placedNodes(graph);
    const best = bruteForce(nodes, options);
    const plan = await partition(graph, options).catch((error) => error);
    if (best === Infinity) {
      refused++;
      expect([seed, plan.code, plan.message]).toEqual([seed, 'limit', expect.stringMatching(/^no plan fits/)]);
      continue;
    }
    expect({ seed, ...plan }).toMatchObject({ seed, bottleneckMs: expect.closeTo(best, 7), exact: true, gap: 0 });
    checkPlan(graph, nodes, plan, options);

    // With the cuts unlisted, the plan may be slower but what it claims must hold.
    if (options.memory !== undefined) continue;
    const partial = await partition(graph, { ...options, maxCuts: 1, maxSteps: 1e5 });
    checkPlan(graph, nodes, partial, options);
    expect(partial.lowerBoundMs).toBeLessThanOrEqual(best + 1e-7);
  }
  expect(refused).toBeGreaterThan(0);
  expect(refused).toBeLessThan(cases / 3);
}, 600_000);

test('plans a large graph with tiny side branches well, says how well, and does so again', async () => {
  const graph = transformerGraph(rng(1), 24);
  const options = { stages: 5, maxSteps: 3e7 };
  const plan = await partition(graph, options);
  expect(graph.nodes.length).toBeGreaterThan(1000);
  expect(plan.exact).toBe(false);
  expect(plan.gap).toBeCloseTo(plan.bottleneckMs / plan.lowerBoundMs - 1, 12);
  expect(plan.gap).toBeLessThan(0.005);
  expect(await partition(Promise.resolve(JSON.parse(JSON.stringify(graph))), options)).toEqual(plan);
});

test.each([
  ['a chain', (index) => [[`${index - 1}`, `${index}`]]],
  ['a star', (index) => [['0', `${index}`]]],
])('plans %s of 4,000 nodes', async (_, edgesOf) => {
  const graph = { nodes: range(0, 4000).map((index) => costNode(`${index}`)), edges: range(1, 3999).flatMap(edgesOf) };
  expect(await partition(graph, { stages: 8 })).toMatchObject({ bottleneckMs: 500, exact: true });
});

test('of equally fast plans, takes the one that sends least', async () => {
  const light = (activationBytes) => ({ forwardMs: 0, activationBytes });
  const graph = graphOf('a b c d e', { a: { activationBytes: 9 }, b: light(7), c: light(2), d: light(8) });
  expect((await partition(graph, { stages: 2 })).stages.map(({ nodes }) => nodes.join(''))).toEqual(['abc', 'de']);
});

const layer = { forwardMs: 1, backwardMs: 2, activationBytes: 10, parameterBytes: 100 };
const CHAIN = graphOf('a b c d', { a: layer, b: layer, c: layer, d: layer });

test('predicts the pipeline, one worker and data parallelism', async () => {
  expect((await partition(CHAIN, { stages: 2, bandwidth: 40_000 })).predicted).toEqual({
    pipeline: { workers: 2, throughput: 1000 / 6, latencyMs: 12.5, memoryBytes: 440 },
    singleWorker: { workers: 1, throughput: 1000 / 12, latencyMs: 12, memoryBytes: 840 },
    dataParallel: { workers: 2, throughput: 1000 / 10, latencyMs: 12, memoryBytes: 840 },
  });
});

test('marks the nodes, and gives a graph for each stage', async () => {
  const plan = partition(CHAIN, { stages: 2 });
  expect((await withStages(CHAIN, plan)).nodes.map(({ stage }) => stage)).toEqual([0, 0, 1, 1]);
  expect((await stageGraphs(CHAIN, plan)).map(({ nodes, edges }) => [nodes.length, edges])).toEqual([
    [2, [['a', 'b']]],
    [2, [['c', 'd']]],
  ]);
  await expect(withStages(CHAIN, { stages: [{ nodes: ['a', 'b', 'c'] }] })).rejects.toThrow('lacks node "d"');
  await expect(withStages(CHAIN, { stages: [{ nodes: ['b', 'c', 'd'] }, { nodes: ['a'] }] })).rejects.toThrow(
    '"a" in stage 1, which feeds "b" in stage 0',
  );
});

test.each([
  [{}, 'expected the option stages or workers'],
  [{ stages: 1.5 }, 'stages is 1.5'],
  [{ stages: 5 }, 'cannot make 5 stages of 4 nodes'],
  [{ stages: 3, workers: 2 }, '3 stages need as many workers'],
  [{ stages: 2, bandwith: 1 }, 'the planner has no option "bandwith"'],
  [{ stages: 2, bandwidth: 0 }, 'bandwidth is 0'],
  [{ stages: 2, networkBandwidth: 1 }, 'must be given together'],
  [{ stages: 2, memory: 150 }, 'node "a" alone needs 210'],
  [{ stages: 2, memory: 300 }, 'the whole graph needs 840'],
  [{ stages: 2, maxSteps: 1 }, 'raise maxSteps'],
])('refuses %j', (options, message) => expect(partition(CHAIN, options)).rejects.toThrow(message));

describe('the simulator', () => {
  test.each([
    ['1f1b', [4, 3, 2, 1]],
    ['fill-drain', [6, 6, 6, 6]],
  ])('%s over equal stages takes batches + stages - 1 turns', async (schedule, inFlight) => {
    const run = await simulate(partition(CHAIN, { stages: 4 }), { schedule, batches: 6 });
    expect(run).toMatchObject({ totalMs: 9 * 3, steadyThroughput: 1000 / 3 });
    expect(run.stages).toEqual(inFlight.map((held) => ({ inFlight: held, utilization: 6 / 9 })));
  });

  test('keeps order, never does two things in one place, and bears out the prediction', async () => {
    for (let seed = 0; seed < 24; seed++) {
      const random = rng(seed);
      const mode = seed % 2 ? 'training' : 'inference';
      const bandwidth = seed % 4 < 2 ? 8000 : undefined;
      const plan = await partition(randomGraph(random, 7), { stages: 3, workers: random.int(3, 6), mode, bandwidth });
      const { tasks, batches, stages, steadyThroughput } = await simulate(plan);
      const overlaps = (list) => list.filter((task, at) => at > 0 && task.startMs < list[at - 1].endMs);
      const placeOf = ({ kind, stage, replica }) =>
        kind.startsWith('send') ? `cut ${stage}` : `${kind === 'sync'} ${stage} ${replica}`;
      for (const place of new Set(tasks.map(placeOf)))
        expect(overlaps(tasks.filter((t) => placeOf(t) === place))).toEqual([]);
      const path = [
        'forward0',
        'send0',
        'forward1',
        'send1',
        'forward2',
        'backward2',
        'send-back1',
        'backward1',
        'send-back0',
        'backward0',
      ];
      for (const batch of range(0, batches)) {
        const steps = path.flatMap((step) => tasks.filter((t) => t.batch === batch && t.kind + t.stage === step));
        expect(steps.filter(({ kind }) => !kind.startsWith('send'))).toHaveLength(mode === 'training' ? 6 : 3);
        expect(overlaps(steps)).toEqual([]);
      }
      expect(stages.map((stage) => stage.inFlight)).toEqual(plan.stages.map((stage) => stage.inFlight));
      const share = steadyThroughput / plan.predicted.pipeline.throughput;
      expect(share).toBeLessThan(1.001);
      // In training, transfers and unequal replicas can stall a worker that may hold no more batches.
      const canStall = mode === 'training' && (bandwidth || plan.stages.some(({ replicas }) => replicas > 1));
      if (!canStall) expect(share).toBeGreaterThan(0.999);
    }
  });
});
