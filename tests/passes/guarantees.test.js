// What optimisation must leave as it is, and what it must cope with.
import { model, node, tensorOf, valuesOf } from '../support/onnx.js';
import { loadWeft, runWeft } from '../support/oracle.js';
import { build, named, op, planOf, withModel } from './expressions.js';

const { Add, ConstantOfShape, Identity, MatMul, Mul, Neg, RandomUniform, Relu, Shape, Sub } = op;
const x = 'x';

describe('a kept value', () => {
  const run = (result, feeds, outputs) =>
    withModel(build(result, { x: [2] }).bytes, { keep: ['k'] }, (loaded) => loaded.run(feeds, { outputs }));
  const feed = tensorOf([1, -2]);

  test('can be fetched although it is a copy, a constant or a duplicate', async () => {
    expect((await run(Relu(named('k', Identity(x))), { x: feed }, ['k'])).k).toEqual(feed);
    expect((await run(Add(x, named('k', Neg(feed))), { x: feed }, ['k'])).k).toEqual(tensorOf([-1, 2]));
    expect((await run(Add(Neg(x), named('k', Neg(x))), { x: feed }, ['k'])).k).toEqual(tensorOf([-1, 2]));
  });

  test('when fed, changes only what read it', async () => {
    const { y } = await run(named('y', Sub(named('k', Neg(x)), Neg(x))), { x: feed, k: tensorOf([10, 10]) });
    expect(y).toEqual(tensorOf([11, 8]));
  });

  test('is not assumed to keep its contents', async () => {
    const { y } = await run(named('y', Mul(x, named('k', Neg(-1)))), { x: feed, k: tensorOf([3], []) });
    expect(y).toEqual(tensorOf([3, -6]));
  });

  test('is not assumed to keep its sizes', async () => {
    const { y } = await run(named('y', Shape(named('k', Relu(x)))), { k: tensorOf([1, 2, 3]) });
    expect(y).toEqual(tensorOf([3], [1], 'int64'));
  });
});

test('random operators are neither folded nor merged', async () => {
  const draw = () => RandomUniform({ shape: [8] });
  await withModel(build(named('y', Sub(draw(), draw())), {}).bytes, {}, async (loaded) => {
    const { y } = await loaded.run({});
    expect(valuesOf(y).some((value) => value !== 0)).toBe(true);
    expect((await loaded.run({})).y).not.toEqual(y);
  });
});

test('a kept initializer that is also an input is not folded', async () => {
  const inputs = { x: tensorOf([2]), w: tensorOf([1]) };
  const bytes = model({ nodes: [node('Mul', ['x', 'w'], 'y')], inputs, outputs: ['y'], initializers: { w: inputs.w } });
  expect((await runWeft(bytes, { x: inputs.x, w: tensorOf([3]) }, { keep: ['w'] })).y).toEqual(tensorOf([6]));
});

test('a certain failure is found at load, and names its node', async () => {
  const { bytes } = build(named('product', MatMul(x, tensorOf([1, 2, 3], [3, 1]))), { x: ['n', 4] });
  await expect(loadWeft(bytes)).rejects.toMatchObject({ code: 'invalid-model', node: 'product' });
});

test.each([true, false])('a failure in a node that no output needs is ignored (optimize: %s)', async (optimize) => {
  const feeds = { x: tensorOf([1, 2]) };
  const nodes = [node('Transpose', 'x', 'unused', { perm: [1, 0] }), node('Neg', 'x', 'y')];
  const { y } = await runWeft(model({ nodes, inputs: feeds, outputs: ['y'] }), feeds, { optimize });
  expect(y).toEqual(tensorOf([-1, -2]));
});

test('an enormous constant is left for the run to refuse', async () => {
  const { bytes } = build(ConstantOfShape([100000, 100000, 100000]), {});
  expect(await planOf(bytes)).toHaveLength(1);
  await expect(runWeft(bytes, {})).rejects.toMatchObject({ code: 'limit' });
});

describe('a graph of 20,000 nodes', () => {
  const count = 20000;
  const feeds = { v0: tensorOf([1]) };
  const initializers = { one: tensorOf([1]) };
  const result = async (nodes) =>
    (await runWeft(model({ nodes, inputs: feeds, outputs: [`v${count}`], initializers }), feeds))[`v${count}`];

  test('in a chain', async () => {
    const nodes = Array.from({ length: count }, (_, i) => node(i % 2 ? 'Add' : 'Mul', [`v${i}`, 'one'], `v${i + 1}`));
    expect(await result(nodes)).toEqual(tensorOf([1 + count / 2]));
  });

  test('side by side', async () => {
    const nodes = Array.from({ length: count }, (_, i) => node('Add', ['v0', 'one'], `w${i}`));
    const sum = node(
      'Sum',
      nodes.flatMap((item) => item.output),
      `v${count}`,
    );
    expect(await result([...nodes, sum])).toEqual(tensorOf([2 * count]));
  });
});
