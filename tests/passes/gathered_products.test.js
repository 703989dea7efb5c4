// A product of which GatherElements picks only some columns.
import { tensorOf } from '../support/onnx.js';
import { checkModel, inContext, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, planOf } from './expressions.js';

const { Add, GatherElements, MatMul, Relu, Transpose } = op;
const FUSED = 'weft.GatheredMatMul';

/** Each row picks from a band of columns, which moves along with the row and stops at the edges. */
function bandedIndices(random, shape, columns) {
  const [rows, picks] = shape.slice(-2);
  const [start, width] = [random.int(-rows, columns), random.pick([1, 2, 15, columns])];
  const values = Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => {
    const row = Math.floor(i / picks) % rows;
    const column = Math.max(0, Math.min(columns - 1, start + row + random.int(0, width - 1)));
    return random.bool() ? column : column - columns;
  });
  return tensorOf(values, shape, random.pick(['int32', 'int64']));
}

test('random products match onnxruntime, with the same bits on one thread and three', async () => {
  for (let seed = 0; seed < 80; seed++) {
    const random = rng(seed);
    const [m, k, n] = [
      random.pick([1, 5, 24, 25, 70]),
      random.pick([1, 7, 260]),
      random.pick([1, 3, 13, 16, 28, 50, 268]),
    ];
    const [aBatch, bBatch, batch] = random.pick([
      [[], [], []],
      [[3], [], [3]],
      [[2, 1], [3], [2, 3]],
      [[3], [2, 3], [2, 3]],
    ]);
    const transposed = random.bool();
    const weights = random.tensor([...bBatch, ...(transposed ? [n, k] : [k, n])]);
    const b = random.bool() ? 'b' : weights;
    const axes = weights.shape.map((_, axis) => axis);
    const perm = [...axes.slice(0, -2), axes.at(-1), axes.at(-2)];
    const leading = [...batch, m].map((size) => (random.int(0, 3) === 0 ? random.int(1, size) : size));
    const indices = bandedIndices(random, [...leading, random.pick([1, 4, 9])], n);
    const product = MatMul('a', transposed ? Transpose(b, { perm }) : b);
    const result = named('y', GatherElements(product, 'indices', { axis: random.pick([-1, leading.length]) }));
    const given = { a: random.tensor([...aBatch, m, k]), b: weights, indices };
    const { bytes, feeds } = build(result, given, { feeds: given });
    await inContext(`seed ${seed}`, async () => {
      expect((await planOf(bytes)).map((step) => step.op)).toEqual([FUSED]);
      const { y } = await checkModel(bytes, feeds, { rtol: 1e-5, atol: 2e-5, load: { threads: 1 } });
      expect((await runWeft(bytes, feeds, { threads: 3 })).y).toEqual(y);
    });
  }
});

const weights = rng(1).tensor([4, 4]);
const indices = tensorOf([0, 3, 1, 1], [4, 1], 'int64');

test.each([
  ['along the rows', GatherElements(MatMul('x', weights), indices, { axis: 0 })],
  ['after a bias', GatherElements(Add(MatMul('x', weights), rng(2).tensor([4])), indices, { axis: 1 })],
  ['after an activation', GatherElements(Relu(MatMul('x', weights)), indices, { axis: 1 })],
  ['from a product with a vector', GatherElements(MatMul('x', rng(2).tensor([4])), [2, 0], { axis: -1 })],
])('picking %s stays apart', async (_, result) => {
  expect(await optimized(result, { x: [4, 4] })).toEqual(['weft.MatMul', 'GatherElements']);
});

describe('with sizes that only the run knows', () => {
  const inputs = { x: ['m', 4], indices: { dtype: 'int64', shape: ['rows', 'picks'] } };
  const modelFor = (picked) =>
    build(named('y', GatherElements(MatMul('x', weights), 'indices', { axis: 1 })), inputs, {
      sizes: { m: 2 },
      feeds: { indices: picked },
    });

  test.each([[[0, 3]], [[2, 0]]])('no indices, %j, give no elements', async (shape) => {
    const { bytes, feeds } = modelFor(tensorOf([], shape, 'int64'));
    expect((await runWeft(bytes, feeds)).y.shape).toEqual(shape);
  });

  test.each([
    [tensorOf([0, 4], [2, 1], 'int64'), /index 4 is out of range for axis 1 of \[2, 4\]/],
    [tensorOf([0, 0, 0], [3, 1], 'int64'), /reach past data \[2, 4\]/],
  ])('bad indices are refused, case %#', async (picked, message) => {
    const { bytes, feeds } = modelFor(picked);
    await expect(runWeft(bytes, feeds)).rejects.toThrow(message);
  });
});
