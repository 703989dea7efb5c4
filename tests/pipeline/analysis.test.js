import * as p from 'weftnn/pipeline';
import { rng } from '../support/random.js';
import { bytesOf, placedNodes, range } from './brute-force.js';
import { costNode, graphOf, randomGraph } from './cost-graphs.js';

const FORK = graphOf('a b c e f, a d e, x e', {
  b: { parameterBytes: 3, activationBytes: 9 },
  c: { activationBytes: 4 },
});

test('finds ends, order, depths, heights and relatives', async () => {
  expect([await p.sources(FORK), await p.sinks(FORK)]).toEqual([['a', 'x'], ['f']]);
  expect((await p.topologicalOrder(FORK)).join('')).toBe('abcdxef');
  expect(await p.depths(FORK)).toEqual({ a: 0, b: 1, c: 2, d: 1, x: 0, e: 3, f: 4 });
  expect(await p.heights(FORK)).toEqual({ a: 4, b: 3, c: 2, d: 2, x: 2, e: 1, f: 0 });
  expect([await p.predecessors(FORK, 'c'), await p.successors(FORK, 'd')]).toEqual([
    ['a', 'b'],
    ['e', 'f'],
  ]);
  expect(await p.predecessors(FORK, 'e', { direct: true })).toEqual(['c', 'd', 'x']);
});

test.each([
  [graphOf('z, a b c d b, d z'), 'cycle: d -> b -> c -> d'],
  [graphOf('a a'), 'cycle: a -> a'],
  [{ nodes: [costNode('a')], edges: [['a', 'b']] }, 'edges[0] names an unknown node, "b"'],
  [{ nodes: [costNode('a'), costNode('a')], edges: [] }, 'two nodes have the id "a"'],
  [{ nodes: [costNode('a', Number.NaN)], edges: [] }, 'forwardMs of node "a" is NaN'],
  [{ nodes: [costNode('\ud800')], edges: [] }, 'nodes[0].id'],
  [{ edges: [] }, 'nodes is undefined'],
])('names the fault in graph %#', (graph, message) => expect(p.topologicalOrder(graph)).rejects.toThrow(message));

test('compresses only chains between a fork and a join', async () => {
  const { nodes, edges } = await p.compressBranches(FORK);
  expect(edges.map((edge) => edge.join('')).sort()).toEqual(['ac', 'ad', 'ce', 'de', 'ef', 'xe']);
  expect(nodes[1]).toMatchObject({ id: 'c', forwardMs: 2, parameterBytes: 3, activationBytes: 4 });
  const tree = graphOf('a b c d, a e');
  expect(await p.compressBranches(tree)).toEqual(tree);
});

test('transforms keep the totals, and a loss is noticed', async () => {
  for (let seed = 0; seed < 20; seed++) {
    const graph = randomGraph(rng(seed), 8);
    const chain = await p.flatten(graph);
    expect(Object.values(await p.depths(chain)).sort((a, b) => a - b)).toEqual(range(0, 10));
    await p.checkTotals(graph, chain);
    await p.checkTotals(graph, p.compressBranches(graph));
  }
  const input = { description: 'Input' };
  const inputs = graphOf('a b, x b', { a: input, x: input });
  expect([(await p.totals(inputs)).forwardMs, (await p.totals(p.flatten(inputs))).forwardMs]).toEqual([1, 1]);
  await expect(p.checkTotals(graphOf('a b'), graphOf('a'))).rejects.toThrow('forwardMs changed from 2 to 1');
});

test.each([
  ['a', true],
  ['a b d e, a c d, a e, x y', true],
  ['a b d, a c d, b c', false],
  ['a c, b c, b d', false],
])('%s is series-parallel: %s', async (paths, expected) =>
  expect(await p.isSeriesParallel(graphOf(paths))).toBe(expected),
);

test('tells isomorphic graphs from others', async () => {
  const random = rng(1);
  const renamed = ({ nodes, edges }) => ({
    nodes: random.shuffle(nodes.map((node) => ({ ...node, id: `${node.id}'` }))),
    edges: random.shuffle(edges.map((edge) => edge.map((id) => `${id}'`))),
  });
  // Every node of these has the same surroundings, so only a search can tell.
  const ring = (name, size) =>
    range(0, size).map((i) => `${name}${i} ${name}_${i}, ${name}${i} ${name}_${(i + 1) % size}`);
  const rings = (...sizes) => graphOf(sizes.flatMap((size, index) => ring('abc'[index], size)).join(','));
  expect(await p.isIsomorphic(rings(2, 4, 3), renamed(rings(3, 2, 4)))).toBe(true);
  expect(await p.isIsomorphic(rings(6), rings(3, 3))).toBe(false);
  const graph = randomGraph(random, 30);
  expect(await p.isIsomorphic(graph, renamed(graph))).toBe(true);
  const likenesses = (fields) =>
    Promise.all(
      ['structure', 'descriptions', 'costs'].map((by) =>
        p.isIsomorphic(graphOf('a b'), graphOf('a b', { b: fields }), { by }),
      ),
    );
  expect(await likenesses({ forwardMs: 2 })).toEqual([true, true, false]);
  expect(await likenesses({ description: 'Other' })).toEqual([true, false, false]);
});

test('lists the cuts that a search over all subsets finds', async () => {
  for (let seed = 0; seed < 20; seed++) {
    const random = rng(seed);
    const graph = randomGraph(random, 7);
    const nodes = await placedNodes(graph);
    const sum = (set, of) => set.reduce((total, at) => total + of(nodes[at]), 0);
    const closed = range(0, 128)
      .map((bits) => range(0, 7).filter((at) => (bits >> at) & 1))
      .filter((set) => nodes.every(({ readers }, at) => set.includes(at) || !readers.some((r) => set.includes(r))));
    const antichainOf = (set) =>
      set.filter((at) => !nodes[at].readers.some((r) => set.includes(r))).map((at) => nodes[at].id);
    const cuts = await p.cuts(graph);
    const indexOf = (set) => cuts.findIndex(({ antichain }) => `${antichain}` === `${antichainOf(set)}`);
    expect(cuts).toHaveLength(closed.length);
    for (const set of closed) {
      const larger = closed.filter((other) => other.length === set.length + 1 && set.every((at) => other.includes(at)));
      const { next, ...cut } = cuts[indexOf(set)];
      expect(new Set(next)).toEqual(new Set(larger.map(indexOf)));
      expect(cut).toMatchObject({
        ms: expect.closeTo(
          sum(set, (node) => node.forwardMs + node.backwardMs),
          9,
        ),
        parameterBytes: sum(set, (node) => node.parameterBytes),
        crossingBytes: sum(set, (node) => (node.readers.every((r) => set.includes(r)) ? 0 : bytesOf(node))),
      });
    }
    const from = random.pick(cuts.slice(0, -1));
    const to = cuts[cuts[from.next[0]].next[0] ?? from.next[0]];
    expect(await p.costBetween(graph, from, to.antichain, { bandwidth: 1000 })).toMatchObject({
      parameterBytes: to.parameterBytes - from.parameterBytes,
      inputBytes: from.crossingBytes,
      transferMs: 2 * to.crossingBytes,
    });
    await expect(p.costBetween(graph, to, from)).rejects.toThrow('the first cut is not before the second');
  }
  await expect(p.cuts(FORK, { maxCuts: 5 })).rejects.toMatchObject({ code: 'limit' });
});
