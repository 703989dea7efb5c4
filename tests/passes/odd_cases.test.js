// Odd graphs and feeds, of kinds that fuzzing finds, on which the optimised graph must do as the plain one does.
import { graph, node, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, subgraph } from './expressions.js';

const { Abs, Cast, Concat, DequantizeLinear, Expand, Gather, Identity, If, Loop, Reshape, Shape } = op;
const random = rng(5);
const x = 'x';
const [FLOAT, INT32] = [1, 6];
const TRUE = tensorOf([1], [], 'bool');
const size = (value, axis) => Gather(Shape(value), [axis]);
const loopBody = (results, carried) =>
  subgraph([Identity('go'), ...results], {
    i: { dtype: 'int64', shape: [] },
    go: { dtype: 'bool', shape: [] },
    ...carried,
  });

/** The first output, which must be the same, bit for bit, with and without optimisation. */
async function resultOf(result, inputs, options) {
  const { bytes, feeds } = build(result, inputs, options);
  const plain = await runWeft(bytes, feeds, { optimize: false });
  expect(await runWeft(bytes, feeds)).toEqual(plain);
  return Object.values(plain)[0];
}

async function expectFailure(result, inputs, options, message) {
  const { bytes, feeds } = build(result, inputs, options);
  for (const optimize of [false, true]) await expect(runWeft(bytes, feeds, { optimize })).rejects.toThrow(message);
}

describe("a size of 0 in a Reshape's computed target copies the input's", () => {
  test('when it is one of two empty axes that move', () => {
    const moved = Reshape(x, Concat([4], size(x, 0), size(x, 1), { axis: 0 }));
    return optimized(size(moved, 2), { x: ['a', 'b', 4] }, { sizes: { a: 0, b: 0 } });
  });

  test("when the input's rank is not known", () => {
    const feeds = { x: random.tensor([2, 3]) };
    const result = op.Sub(size(Reshape(x, Concat(size('y', 0), [3], { axis: 0 })), 0), size('y', 0));
    return optimized(result, { x: { dtype: 'float32' }, y: ['n'] }, { feeds, sizes: { n: 0 } });
  });

  test.each([
    ['fed', x],
    ['merged from other axes', Reshape('z', [-1, 8])],
  ])('when it splits an axis that was %s', (_, rows) => {
    const split = Reshape(rows, Concat(Shape('y'), [8], { axis: 0 }));
    const inputs = { x: ['p', 8], y: ['a', 'b'], z: ['c', 'd', 8] };
    return optimized([size(split, 1), Abs(split)], inputs, { sizes: { p: 16, a: 2, b: 0, c: 4, d: 4 } });
  });

  test.each([{ a: 0 }, { a: 0, b: 0 }])('when it splits an axis into those that it was merged from: %j', (sizes) => {
    const split = Reshape(Abs(Reshape(x, [-1, 8])), Shape(x));
    return optimized([Shape(split), split, Reshape(Reshape(x, [-1, 8]), Shape(x))], { x: ['a', 'b', 8] }, { sizes });
  });

  test.each([{}, { a: 0 }, { a: 0, b: 0 }])('when it ends a linear layer, which is still fused: %j', async (sizes) => {
    const product = op.Gemm(Reshape(x, [-1, 8]), random.tensor([8, 5]), random.tensor([5]));
    const result = op.Relu(Reshape(product, Concat(size(x, 0), size(x, 1), [5], { axis: 0 })));
    expect(await optimized(result, { x: ['a', 'b', 8] }, { sizes })).toEqual(['weft.LeadingSizes', 'weft.MatMul']);
  });
});

test('an If must have the branch that it does not take', () =>
  expectFailure(If(TRUE, { then_branch: subgraph(Abs(x)) }), { x: [2] }, {}, /"else_branch" is missing/));

test.each([
  ['computed from a feed', Abs('y'), { dtype: 'int64', shape: [1] }],
  ["another value's shape", Shape('y'), ['n']],
])('an Expand to a target that is %s is checked', (_, target, y) => {
  const feeds = y.dtype ? { y: tensorOf([5], [1], 'int64') } : {};
  return expectFailure(Expand(x, target), { x: [4], y }, { feeds }, /cannot broadcast/);
});

test("the repeats of an empty tensor's Tile are checked", () => {
  const inputs = { x: [0, 0], repeats: { dtype: 'int64', shape: ['n'] } };
  return expectFailure(op.Tile(x, 'repeats'), inputs, { feeds: { repeats: tensorOf([1], [1], 'int64') } }, /2 repeats/);
});

test.each([Infinity, 3e38])(
  'weights that overflow as they are dequantised by %d do so in a product too',
  async (scale) => {
    const weights = DequantizeLinear(tensorOf([100, 100], [2, 1], 'int8'), scale);
    const feeds = { x: tensorOf([2, -1], [1, 2]) };
    expect((await resultOf(op.MatMul(x, weights), { x: [1, 2] }, { feeds })).data[0]).toBeNaN();
  },
);

test("the axes of an empty tensor's MeanVarianceNormalization are checked", () =>
  expectFailure(op.MeanVarianceNormalization(x), { x: [2, 0] }, {}, /axis 2 is out of range/));

test("a Dropout's ratio of unknown size is checked", () =>
  expectFailure(op.Dropout(x, 'ratio'), { x: [4], ratio: ['n'] }, {}, /expected one element/));

test('an empty quantised table is gathered from', async () => {
  const table = DequantizeLinear(random.tensor([0, 3], 'int8'), random.tensor([3]), { axis: 1 });
  const feeds = { x: tensorOf([2, 0], [2], 'int64') };
  const result = await resultOf(Gather(table, x, { axis: 1 }), { x: { dtype: 'int64', shape: [2] } }, { feeds });
  expect(result.shape).toEqual([0, 2]);
});

test.each([
  ['ScatterElements', [1, 1], [1, 1]],
  ['ScatterND', [1, 2], [1]],
])('%s refuses to update an empty tensor', (type, indices, updates) => {
  const result = op[type](x, tensorOf(Array(indices[1]).fill(0), indices, 'int64'), random.tensor(updates));
  return expectFailure(result, { x: ['n', 1] }, { sizes: { n: 0 } }, /no index is in range/);
});

test('Unique ends at once on no slices of a huge size', async () => {
  const empty = tensorOf([], [0, 2 ** 31 - 1]);
  expect(await resultOf(op.Unique(x, { axis: 0 }), { x: empty.shape }, { feeds: { x: empty } })).toEqual(empty);
});

describe("a body's declared dtype is not trusted", () => {
  const body = (step) => loopBody([step, Cast('state', { to: FLOAT })], { state: { dtype: 'float32', shape: [] } });
  const lastState = (initial, step) => Identity(named(['last', 'rows'], Loop(2n, TRUE, initial, { body: body(step) })));

  test("when the initial value's is not known", async () => {
    const either = If('c', { then_branch: subgraph(Cast(x, { to: INT32 })), else_branch: subgraph(Identity(x)) });
    const inputs = { x: [], c: { dtype: 'bool', shape: [] } };
    const result = lastState(either, Cast('state', { to: FLOAT }));
    expect(await resultOf(result, inputs, { feeds: { x: tensorOf([2.5], []), c: TRUE } })).toEqual(tensorOf([2], []));
  });

  test('when the body changes it', async () => {
    const results = [lastState(x, Cast('state', { to: INT32 })), 'rows'].reverse();
    expect(await resultOf(results, { x: [] }, { feeds: { x: tensorOf([2.5], []) } })).toEqual(tensorOf([2.5, 2]));
  });
});

test('a Scan of no steps gives the shape that its body declares, whatever folding proves', async () => {
  const body = graph({
    nodes: [node('Abs', 'signed', 'target'), node('Reshape', ['slice', 'target'], 'row')],
    inputs: { slice: { dtype: 'float32', shape: [6] } },
    initializers: { signed: tensorOf([-2, 3], [2], 'int64') },
    outputs: { row: { dtype: 'float32', shape: [1, 6] } },
  });
  expect((await resultOf(op.Scan(x, { body, num_scan_inputs: 1 }), { x: [0, 6] })).shape).toEqual([0, 1, 6]);
});

describe('a Loop of no steps', () => {
  const rowsOf = (row) => Loop('count', TRUE, { body: loopBody([row]) });
  const inputs = { x: [6], count: { dtype: 'int64', shape: [] } };
  const options = { feeds: { count: tensorOf([0], [], 'int64') } };

  test('gives the sizes that inference finds, as onnxruntime does', () =>
    optimized(rowsOf(Reshape(x, [2, 3])), inputs, options));

  test.each([
    ['sizes', Reshape(x, Abs([-2, 3])), [0, 0, 0]],
    ['a rank', If(op.Not(TRUE), { then_branch: subgraph(Abs(x)), else_branch: subgraph(Reshape(x, [2, 3])) }), [0]],
  ])('is not changed by %s that only folding proves', async (_, row, shape) => {
    expect((await resultOf(rowsOf(row), inputs, options)).shape).toEqual(shape);
    expect([...(await resultOf(Shape(rowsOf(row)), inputs, options)).data].map(Number)).toEqual(shape);
  });
});

test.each([undefined, ['batch', 'width']])(
  'a Scan of no steps finds the shape that is declared as %j',
  async (shape) => {
    const body = graph({
      nodes: [node('MatMul', ['slice', 'state'], 'row'), node('Neg', 'state', 'next')],
      inputs: { state: { dtype: 'float32' }, slice: { dtype: 'float32' } },
      outputs: { next: { dtype: 'float32' }, row: { dtype: 'float32', shape } },
    });
    const scan = named(['last', 'rows'], op.Scan('w', x, { body, num_scan_inputs: 1, scan_output_axes: [1] }));
    const { bytes, feeds } = build([scan, 'rows'], { w: [3, 'n'], x: ['t', 'b', 3] }, { sizes: { t: 0, b: 2, n: 5 } });
    for (const optimize of [false, true])
      expect(await runWeft(bytes, feeds, { optimize })).toEqual({ last: feeds.w, rows: tensorOf([], [2, 0, 5]) });
  },
);
