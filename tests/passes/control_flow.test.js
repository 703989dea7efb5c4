import { tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, outer, subgraph } from './expressions.js';

const { Add, Cast, Concat, Equal, Gather, Identity, If, Loop, MatMul, Neg, Relu, Reshape, Shape, Transpose } = op;
const random = rng(3);
const x = 'x';
const bool = (value) => tensorOf([value], [], 'bool');
const inputs = { x: ['n', 4], c: { dtype: 'bool', shape: [] } };
const choose = (condition, then, otherwise) =>
  If(condition, { then_branch: subgraph(then), else_branch: subgraph(otherwise) });

test('an If whose condition follows from shapes is inlined, at any depth', async () => {
  const width = Gather(Shape(x), 1n);
  const inner = choose(Equal(outer(width), 5n), Relu(x), Neg(x));
  expect(await optimized(choose(Equal(width, 4n), inner, Relu(x)), inputs)).toEqual(['Neg']);
});

describe.each([0, 1])('with the condition %d', (condition) => {
  const feeds = { c: bool(condition) };

  test('a removed Cast still reaches the branch that reads it', async () => {
    const result = choose('c', Relu(outer(Cast(x, { to: 1 }))), Neg(x));
    expect(await optimized(result, inputs, { feeds })).toEqual(['If']);
  });

  test('branches share an outer weight', async () => {
    const weight = outer(Transpose(random.tensor([4, 4])));
    const result = choose('c', MatMul(x, weight), MatMul(x, Transpose(weight)));
    expect(await optimized(result, inputs, { feeds })).toEqual(['If']);
  });

  test('a branch may come to return a capture or a constant', async () => {
    const result = Add(choose('c', Identity(x), Neg(random.tensor([4]))), x);
    expect(await optimized(result, inputs, { feeds })).toEqual(['If', 'Add']);
  });

  test('a value that a branch no longer reads is not computed', async () => {
    const width = Gather(Shape(outer(Relu(x))), [1]);
    expect(await optimized(choose('c', width, Shape(x, { end: 1 })), inputs, { feeds })).toEqual(['If']);
  });
});

test.each([true, false])('a branch that cannot work fails only when it runs (optimize: %s)', async (optimize) => {
  const broken = Add(Reshape(random.tensor([5]), [2, 2]), Gather(random.tensor([2]), 7n));
  const { bytes, feeds } = build(choose('c', broken, Identity(x)), inputs);
  expect(Object.values(await runWeft(bytes, { ...feeds, c: bool(0) }, { optimize }))).toEqual([feeds.x]);
  await expect(runWeft(bytes, { ...feeds, c: bool(1) }, { optimize })).rejects.toThrow(/Reshape|Gather/);
});

describe('a loop-carried value', () => {
  const loop = (step, shape) =>
    Loop(3n, bool(1), x, {
      body: subgraph([Identity('go'), step], {
        i: { dtype: 'int64', shape: [] },
        go: { dtype: 'bool', shape: [] },
        state: { dtype: 'float32', shape },
      }),
    });

  test('may grow', async () => {
    const length = Cast(Gather(Shape('state'), [0]), { to: 1 });
    expect(await optimized(loop(Concat('state', length, { axis: 0 })), { x: [2] })).toEqual(['Loop']);
  });

  test('may change rank', async () => {
    const rank = Cast(op.Size(Shape('state')), { to: 1 });
    const { bytes } = build(named('y', loop(op.Unsqueeze(Add('state', rank), [0]), [1])), { x: [1] });
    expect((await runWeft(bytes, { x: tensorOf([0]) })).y).toEqual(tensorOf([1 + 2 + 3], [1, 1, 1, 1]));
  });

  const counters = (suffix = '') => ({
    [`i${suffix}`]: { dtype: 'int64', shape: [] },
    [`go${suffix}`]: { dtype: 'bool', shape: [] },
  });
  const FLOATS = { dtype: 'float32' };
  const grown = (list) => Concat(list, tensorOf([1]), { axis: 0 });

  test('that keeps its sizes gives them to what follows', async () => {
    expect(await optimized(Shape(loop(Neg('state'))), { x: [2, 3] })).toEqual([]);
  });

  test('may take its size from another that grows', async () => {
    const length = Cast(Shape('b'), { to: 1 });
    const ports = { ...counters(), total: FLOATS, a: FLOATS, b: FLOATS };
    const body = subgraph([Identity('go'), Add('total', length), grown('a'), Identity('a')], ports);
    const { bytes } = build(named(['y', 'lastA', 'lastB'], Loop(4n, bool(1), x, x, x, { body })), { x: [1] });
    expect((await runWeft(bytes, { x: tensorOf([0]) })).y).toEqual(tensorOf([1 + 1 + 2 + 3]));
  });

  test('may grow in each of 30 nested loops', async () => {
    const nest = (depth, list) => {
      if (depth === 30) return grown(list);
      const ports = { ...counters(depth), [`list${depth}`]: FLOATS };
      const body = subgraph([Identity(`go${depth}`), nest(depth + 1, grown(`list${depth}`))], ports);
      return Loop(1n, bool(1), list, { body });
    };
    const { bytes } = build(named('y', Shape(nest(0, x))), { x: [1] });
    expect((await runWeft(bytes, { x: tensorOf([0]) })).y).toEqual(tensorOf([32], [1], 'int64'));
  });
});
