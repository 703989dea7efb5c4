// If, Loop, Scan and SequenceMap, against native onnxruntime.
import { expectClose } from '../support/compare.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { checkModel, loadWeft, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { ints, scalar, times } from './movement-cases.js';

const FLOAT = { dtype: 'float32' };
const BOOL = { dtype: 'bool', shape: [] };
const INT = { dtype: 'int64', shape: [] };
const bool = (value) => scalar(Number(value), 'bool');
const count = (value) => scalar(value, 'int64');
const random = rng(1);

/** A branch whose result is that of its last node. */
const branch = (nodes, initializers) => graph({ nodes, initializers, outputs: { [nodes.at(-1).output[0]]: FLOAT } });
const ifNode = (condition, output, yes, no) => node('If', condition, output, { then_branch: yes, else_branch: no });

/** A body with the iteration number `i`, which runs for the whole trip count. */
function loopBody({ nodes, inputs, outputs, initializers }, suffix = '') {
  const [i, go, again] = ['i', 'go', 'again'].map((name) => name + suffix);
  return graph({
    nodes: [node('Identity', go, again), ...nodes],
    inputs: { [i]: INT, [go]: BOOL, ...inputs },
    outputs: { [again]: BOOL, ...outputs },
    initializers,
  });
}

function check(nodes, feeds, outputs, initializers) {
  return checkModel(model({ nodes, inputs: feeds, outputs, initializers }), feeds);
}

describe.each([true, false])('If with the condition %s', (taken) => {
  const feeds = { c: bool(taken), x: random.tensor([2, 8]) };

  test('reads a Cast that changes nothing', () => {
    const nodes = [
      node('Cast', 'x', 'same', { to: 1 }),
      ifNode('c', 'y', branch([node('Relu', 'same', 'a')]), branch([node('Identity', 'same', 'b')])),
    ];
    return check(nodes, feeds, ['y']);
  });

  test('has quantised branches that share outer weights', () => {
    const weights = { w: random.tensor([8, 5], 'int8', { min: -64, max: 63 }), scale: scalar(0.01, 'float32') };
    const decoder = (p, last) =>
      branch([
        node('DynamicQuantizeLinear', 'x', [`${p}q`, `${p}s`, `${p}z`]),
        node('MatMulInteger', [`${p}q`, 'w', `${p}z`], `${p}i`),
        node('Cast', `${p}i`, `${p}f`, { to: 1 }),
        node('Mul', [`${p}s`, 'scale'], `${p}m`),
        node('Mul', [`${p}f`, `${p}m`], `${p}y`),
        node(last, `${p}y`, `${p}out`),
      ]);
    return check([ifNode('c', 'y', decoder('a', 'Relu'), decoder('b', 'Neg'))], feeds, ['y'], weights);
  });

  test('has weights of its own in each branch, under one name', () => {
    const layer = (columns) => branch([node('MatMul', ['x', 'w'], 'out')], { w: random.tensor([8, columns]) });
    return check([ifNode('c', 'y', layer(3), layer(5)), node('Shape', 'y', 'shape')], feeds, ['y', 'shape']);
  });

  test('captures from two levels up a value that is needed afterwards', () => {
    const inner = ifNode('c', 'deep', branch([node('Relu', 'h', 'a')]), branch([node('Abs', 'h', 'b')]));
    const nodes = [
      node('Neg', 'x', 'h'),
      ifNode('c', 'r', branch([inner]), branch([inner])),
      node('Add', ['r', 'h'], 'y'),
    ];
    return check(nodes, feeds, ['y']);
  });

  test('runs only the branch that it takes', () => {
    const safe = branch([node('Neg', 'x', 'a')]);
    const failing = branch([node('Gather', ['x', 'far'], 'b')]);
    return check([ifNode('c', 'y', taken ? safe : failing, taken ? failing : safe)], { ...feeds, far: ints(9) }, ['y']);
  });
});

describe.each([0, 1, 5])('Loop of %d iterations', (trips) => {
  const feeds = { n: count(trips), x: random.tensor([3]) };

  test('carries a value that grows, and stacks another', async () => {
    const body = loopBody({
      nodes: [
        node('Concat', ['v', 'x'], 'longer', { axis: 0 }),
        node('Cast', 'i', 'f', { to: 1 }),
        node('Mul', ['x', 'f'], 'row'),
      ],
      inputs: { v: FLOAT },
      outputs: { longer: FLOAT, row: { ...FLOAT, shape: [3] } },
    });
    const nodes = [
      node('Loop', ['n', '', 'x'], ['y', 'rows'], { body }),
      node('Shape', 'y', 'a'),
      node('Shape', 'rows', 'b'),
    ];
    await check(nodes, feeds, ['y', 'rows', 'a', 'b']);
    await check(nodes, { x: feeds.x }, ['y', 'rows', 'a', 'b'], { n: feeds.n });
  });

  test('does not overwrite what it captures, or rows that it has stacked', () => {
    const body = loopBody({
      nodes: [node('Exp', 'h', 'e'), node('Sub', ['v', 'e'], 'next'), node('Identity', 'next', 'row')],
      inputs: { v: FLOAT },
      outputs: { next: FLOAT, row: { ...FLOAT, shape: [3] } },
    });
    return check([node('Neg', 'x', 'h'), node('Loop', ['n', '', 'h'], ['y', 'rows'], { body })], feeds, ['y', 'rows']);
  });

  test('has an input that shadows an outer name, and a weight of its own', () => {
    const body = loopBody({
      nodes: [node('MatMul', ['x', 'w'], 'next')],
      inputs: { x: FLOAT },
      outputs: { next: FLOAT },
      initializers: { w: random.tensor([3, 3]) },
    });
    return check(
      [node('Neg', 'x', 'h'), node('Loop', ['n', '', 'h'], 'r', { body }), node('Add', ['r', 'x'], 'y')],
      feeds,
      ['y'],
    );
  });

  test('nests, and captures from every level', () => {
    const step = branch([node('Cast', 'i', 'f', { to: 1 }), node('Sum', ['u', 'x', 'f', 'v'], 'sum')]);
    const nodes = [ifNode('go2', 'inner', step, branch([node('Neg', 'u', 'negated')]))];
    const inner = loopBody({ nodes, inputs: { u: FLOAT }, outputs: { inner: FLOAT } }, '2');
    const body = loopBody({
      nodes: [node('Loop', ['i', '', 'v'], 'next', { body: inner })],
      inputs: { v: FLOAT },
      outputs: { next: FLOAT },
    });
    return check([node('Loop', ['n', '', 'x'], 'y', { body })], feeds, ['y']);
  });

  test('stacks strings', () => {
    const body = loopBody({
      nodes: [node('StringConcat', ['v', 's'], 'next'), node('Identity', 'next', 'row')],
      inputs: { v: { dtype: 'string' } },
      outputs: { next: { dtype: 'string' }, row: { dtype: 'string', shape: [2] } },
    });
    const given = { n: feeds.n, s: tensorOf(['a', 'bc'], [2], 'string') };
    return check([node('Loop', ['n', '', 's'], ['y', 'rows'], { body })], given, ['y', 'rows']);
  });
});

describe('Loop', () => {
  test.each([0.5, 100])('stops on its condition, starting from %d', (start) => {
    const body = graph({
      nodes: [node('Add', ['v', 'v'], 'next'), node('Less', ['next', 'limit'], 'again'), node('Identity', 'i', 'row')],
      inputs: { i: INT, go: BOOL, v: { ...FLOAT, shape: [] } },
      outputs: { again: BOOL, next: FLOAT, row: INT },
    });
    const nodes = [node('Less', ['x', 'limit'], 'c'), node('Loop', ['', 'c', 'x'], ['y', 'rows'], { body })];
    return check(nodes, { x: scalar(start, 'float32') }, ['y', 'rows'], { limit: scalar(40, 'float32') });
  });

  test('gives the iteration number the rank that the body declares', () => {
    const body = graph({
      nodes: [node('Identity', 'go', 'again'), node('Shape', 'i', 'row')],
      inputs: { i: { ...INT, shape: [1] }, go: BOOL },
      outputs: { again: BOOL, row: { dtype: 'int64' } },
    });
    return check([node('Loop', ['n', 'c'], 'rows', { body })], { n: count(2), c: bool(true) }, ['rows']);
  });

  test('appends to a sequence and a scan output many times', async () => {
    const list = { sequence: INT };
    const body = loopBody({
      nodes: [node('SequenceInsert', ['items', 'i'], 'more'), node('Identity', 'i', 'row')],
      inputs: { items: list },
      outputs: { more: list, row: INT },
    });
    const nodes = [
      node('SequenceEmpty', [], 'none', { dtype: 7 }),
      node('Loop', ['n', '', 'none'], ['all', 'rows'], { body }),
      node('ConcatFromSequence', 'all', 'y', { axis: 0, new_axis: 1 }),
    ];
    const feeds = { n: count(50_000) };
    const ramp = tensorOf(
      times(50_000, (i) => i),
      [50_000],
      'int64',
    );
    expectClose(await runWeft(model({ nodes, inputs: feeds, outputs: ['y', 'rows'] }), feeds), { y: ramp, rows: ramp });
  });

  test('refuses rows that change shape, and then runs again', async () => {
    const body = loopBody({
      nodes: [node('Range', ['zero', 'i', 'one'], 'row')],
      outputs: { row: { dtype: 'int64' } },
    });
    const nodes = [node('Loop', ['n', ''], 'y', { body })];
    const loaded = await loadWeft(
      model({ nodes, inputs: { n: INT }, outputs: ['y'], initializers: { zero: count(0), one: count(1) } }),
    );
    await expect(loaded.run({ n: count(2) })).rejects.toThrow(/Loop.*cannot put int64 \[1\] together with int64 \[0\]/);
    expect((await loaded.run({ n: count(1) })).y.shape).toEqual([1, 0]);
    await loaded.dispose();
  });

  test('refuses a body with the wrong inputs', async () => {
    const body = loopBody({ nodes: [node('Neg', 'x', 'next')], outputs: { next: FLOAT } });
    const feeds = { n: count(1), x: tensorOf([1]) };
    const bytes = model({ nodes: [node('Loop', ['n', '', 'x'], 'y', { body })], inputs: feeds, outputs: ['y'] });
    await expect(runWeft(bytes, feeds)).rejects.toThrow(/body has 2 inputs and 2 outputs: expected 3 and 2/);
  });
});

describe('Scan', () => {
  const body = graph({
    nodes: [
      node('Mul', ['a', 'b'], 'product'),
      node('Sub', ['product', 's'], 'next'),
      node('Add', ['next', 'bias'], 'row'),
    ],
    inputs: { s: FLOAT, a: FLOAT, b: FLOAT },
    outputs: { next: FLOAT, row: { ...FLOAT, shape: [2, 3] }, product: { ...FLOAT, shape: [2, 3] } },
  });
  const scan = (attrs) =>
    node('Scan', ['s0', 'as', 'bs'], ['y', 'rows', 'products'], { body, num_scan_inputs: 2, ...attrs });
  const feedsFor = (shapes) => ({
    s0: random.tensor([2, 3]),
    bias: random.tensor([3]),
    as: random.tensor(shapes[0]),
    bs: random.tensor(shapes[1]),
  });
  const run = (feeds, attrs) => runWeft(model({ nodes: [scan(attrs)], inputs: feeds, outputs: ['y', 'rows'] }), feeds);

  test('along any axes, in either direction', async () => {
    for (let i = 0; i < 12; i++) {
      const two = (min, max) => times(2, () => random.int(min, max));
      const attrs = {
        scan_input_axes: two(-3, 2),
        scan_input_directions: two(0, 1),
        scan_output_axes: two(-3, 2),
        scan_output_directions: two(0, 1),
      };
      const length = random.pick([1, 5]);
      const feeds = feedsFor(attrs.scan_input_axes.map((axis) => [2, 3].toSpliced((axis + 3) % 3, 0, length)));
      await check([scan(attrs)], feeds, ['y', 'rows', 'products']);
    }
  });

  test('of no steps gives the initial state and empty outputs', async () => {
    const feeds = feedsFor(times(2, () => [0, 2, 3]));
    expectClose(await run(feeds, { scan_output_axes: [1, 0] }), { y: feeds.s0, rows: tensorOf([], [2, 0, 3]) });
  });

  test('refuses inputs of different lengths', () =>
    expect(run(feedsFor(times(2, (i) => [4 + i, 2, 3])))).rejects.toThrow(/has 5 steps, but an earlier one has 4/));
});

describe('SequenceMap', () => {
  const body = graph({
    nodes: [node('Sum', ['a', 'b', 'shared', 'outer'], 'sum')],
    inputs: { a: FLOAT, b: FLOAT, shared: FLOAT },
    outputs: { sum: FLOAT },
  });
  const list = { sequence: FLOAT };
  const bytes = model({
    nodes: [node('SequenceMap', ['as', 'bs', 'x'], 'y', { body })],
    inputs: { as: list, bs: list, x: FLOAT, outer: FLOAT },
    outputs: { y: list },
  });
  const run = (as, bs) => runWeft(bytes, { as, bs, x: tensorOf([10]), outer: tensorOf([100]) });
  const items = [tensorOf([1]), tensorOf([2, 3])];

  test('pairs up items, and shares tensors', async () => {
    expectClose(await run(items, items), { y: [tensorOf([112]), tensorOf([114, 116])] });
    expectClose(await run([], []), { y: [] });
  });

  test('refuses sequences of different lengths', () => expect(run(items, [])).rejects.toThrow(/sequences of 2 and 0/));
});
