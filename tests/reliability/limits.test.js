// Small files that ask for too much, on a small heap: one that got what it asked for would run out of memory.
import { tensor } from 'weftnn';
import { expectFailure, floats, liveBytes, withModel } from '../api/support.js';
import { build, op, planOf } from '../passes/expressions.js';
import { attributeRef, graph, model, node, tensorOf } from '../support/onnx.js';
import { loadWeft, runWeft } from '../support/weft.js';
import { MIB, startEngine } from './heap.js';

beforeAll(() => startEngine(128 * MIB));
afterEach(async () => expect(await liveBytes()).toBe(0));

const range = (length) => Array.from({ length }, (_, i) => i);
const unary = (nodes, fields) =>
  model({ nodes, inputs: { x: floats(1), c: { dtype: 'bool', shape: [] } }, outputs: ['y'], ...fields });
const local = (name, nodes, more) => ({ name, domain: 'local', inputs: ['x', 'c'], outputs: ['y'], nodes, ...more });
const call = (level, input, output, attributes, name) =>
  node(`local.F${level}`, [input, 'c'], output, attributes, { name });

/** Calls `leaf` 2^levels times, each function twice calling the one below. */
function doubling(levels, leaf, { name, passed, given } = {}) {
  const twice = (i) => local(`F${i + 1}`, [call(i, 'x', 't', passed, name), call(i, 't', 'y', passed, name)]);
  return unary([call(levels, 'x', 'y', given)], { functions: [local('F0', leaf), ...range(levels).map(twice)] });
}

function calls(depth) {
  const functions = range(depth).map((i) => local(`F${i}`, [i === 0 ? node('Neg', 'x', 'y') : call(i - 1, 'x', 'y')]));
  return unary([call(depth - 1, 'x', 'y')], { functions });
}

function branches(depth) {
  let nodes = [{ op: 'Neg', inputs: ['x'], outputs: ['y'] }];
  for (let i = 0; i < depth; i++) {
    const attributes = { then_branch: { nodes, outputs: ['y'] }, else_branch: { outputs: ['x'] } };
    nodes = [{ op: 'If', inputs: ['c'], outputs: ['y'], attributes }];
  }
  return Buffer.from(JSON.stringify({ inputs: ['x', 'c'], outputs: ['y'], nodes }));
}

const negate = [node('Neg', 'x', 'y')];
const longBranch = graph({ nodes: range(1000).map((i) => node('Neg', 'x', `v${i}`)), outputs: ['v0'] });
const branch = attributeRef('branch', 'g');

test.each([
  ['calls for 2^40 nodes', doubling(40, negate), /more than 2000000 nodes/],
  [
    'a graph that is passed to 4,096 calls',
    doubling(12, [node('If', 'c', 'y', { then_branch: branch, else_branch: branch })], {
      passed: { branch },
      given: { branch: longBranch },
    }),
    /more than 2000000 nodes/,
  ],
  ['calls with long names', doubling(15, negate, { name: 'n'.repeat(10_000) }), /expand to more than 536870912 bytes/],
  ['calls of a node with many inputs', doubling(15, [node('Sum', Array(10_000).fill('x'), 'y')]), /expand to more/],
  [
    'calls of a Constant with a long list',
    doubling(15, [node('Constant', [], 'y', { value_ints: range(10_000) })]),
    /expand to more/,
  ],
  ['65 nested calls', calls(65), /more than 64 levels/],
  ['65 nested branches', branches(65), /more than 64 levels/],
  [
    '1,025 attributes',
    unary([node('Neg', 'x', 'y', Object.fromEntries(range(1025).map((i) => [`a${i}`, i])))]),
    /more than 1024 attributes/,
  ],
  ['1,025 opsets', unary(negate, { opset: Object.fromEntries(range(1024).map((i) => [`d${i}`, 1])) }), /1024 opsets/],
  ['a result of rank 13', build(op.Unsqueeze('x', range(12)), { x: [1] }).bytes, /rank of 13 is above the limit of 12/],
])('a model with %s is refused', (_, bytes, message) => expectFailure(loadWeft(bytes), 'limit', message));

test.each([
  ['calls', calls(64)],
  ['branches', branches(64)],
])('64 nested %s run, in each format', (_, bytes) =>
  withModel(bytes, {}, async (loaded) => {
    for (const format of ['onnx', 'weft', 'json']) {
      const results = await runWeft(await loaded.save({ format }), { x: tensor([2]), c: tensor(true) });
      expect(results).toEqual({ y: tensor([-2]) });
    }
  }),
);

test('a tensor of one element past 3 GiB is refused by the run, and one of 3 GiB only lacks the memory', async () => {
  const ofLength = (length) => runWeft(build(op.ConstantOfShape([length]), {}).bytes, {});
  await expectFailure(ofLength(3 * 2 ** 28 + 1), 'limit', /limit of 3221225472 bytes/);
  await expectFailure(ofLength(3 * 2 ** 28), 'out-of-memory', /3221225472 bytes/);
});

describe('a load leaves for the run', () => {
  const ones = (...shape) => op.ConstantOfShape(shape, { value: tensorOf([1]) });
  const repeat = (times, step, first) => range(times).reduce((value) => step(value), first);
  const operatorsOf = async (results) => (await planOf(build(results, {}).bytes)).map((step) => step.op);
  const square = ones(512, 512);

  test.each([
    ['a gigabyte in small constants', range(1000).map((i) => op.Add(square, i)), 900],
    ['a constant that doubles 30 times', repeat(30, (v) => op.Concat(v, v, { axis: 0 }), tensorOf([1])), 5],
    ['a string that doubles 40 times', repeat(40, (v) => op.StringConcat(v, v), tensor(['ab'])), 40],
    ['a thousand products', repeat(1000, (v) => op.MatMul(v, v), square), 900],
    ['a thousand passes over a megabyte', repeat(1000, (v) => op.CumSum(v, 0n), square), 400],
    ['a window as large as its image', op.LpPool(ones(1, 1, 512, 512), { kernel_shape: [256, 256] }), 1],
  ])('%s', async (_, results, least) => {
    expect((await operatorsOf(results)).length).toBeGreaterThanOrEqual(least);
  });

  test('nothing of a low-rank update to a weight', async () => {
    expect(await operatorsOf(op.Add(square, op.MatMul(ones(512, 64), ones(64, 512))))).toEqual([]);
  });

  test('a long run of scalings after a convolution, each of which would copy its weights', async () => {
    const operatorsAfter = async (times) => {
      const scaled = repeat(times, (v) => op.Mul(v, 2), op.Conv('x', ones(256, 256, 1, 1)));
      return (await planOf(build(scaled, { x: [1, 256, 1, 1] }).bytes)).map((step) => step.op);
    };
    expect(await operatorsAfter(8)).not.toContain('weft.Elementwise');
    expect(await operatorsAfter(100)).toContain('weft.Elementwise');
  });

  test('what is past the budget, with the same result', async () => {
    const { bytes } = build(op.ReduceMax(repeat(601, op.Neg, square)), {});
    expect((await planOf(bytes)).length).toBeGreaterThan(1);
    expect(Object.values(await runWeft(bytes, {}))).toEqual([tensor([[-1]])]);
  });

  test.each([false, true])('an endless Loop on constants, which is then aborted (worker: %s)', (worker) => {
    const body = graph({ inputs: { i: { dtype: 'int64' }, go: { dtype: 'bool' }, v: floats() }, outputs: ['go', 'v'] });
    const bytes = model({
      nodes: [node('Loop', ['', 'yes', 'one'], 'y', { body })],
      outputs: ['y'],
      initializers: { yes: tensor(true), one: tensor(1) },
    });
    return withModel(bytes, { worker }, async (loaded) => {
      await expect(loaded.run({}, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ name: 'TimeoutError' });
    });
  });
});
