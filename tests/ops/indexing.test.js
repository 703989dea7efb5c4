// Gathering, scattering and ranking, against native onnxruntime and plain sorts.
import { expectClose } from '../support/compare.js';
import { model, node, tensorOf, valuesOf } from '../support/onnx.js';
import { checkModel, checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { EXACT, ints, runOp, shapeOf, times, WIDTHS } from './movement-cases.js';

const indicesInto = (random, size, shape, dtype = 'int64') =>
  random.tensor(shape, dtype, { min: -size, max: size - 1 });

function tuplesInto(random, sizes, shape) {
  const count = shape.reduce((a, b) => a * b, 1);
  const tuples = times(count, () => sizes.map((size) => random.int(-size, size - 1)));
  return tensorOf(tuples.flat(), [...shape, sizes.length], 'int64');
}

test.each(WIDTHS)('Gather, GatherElements, GatherND and Compress of %s', async (dtype) => {
  const random = rng(1);
  for (let i = 0; i < 6; i++) {
    const rank = random.int(1, 4);
    const x = random.tensor(shapeOf(random, rank), dtype);
    const axis = random.int(0, rank - 1);
    const size = x.shape[axis];
    const indexType = random.pick(['int32', 'int64']);
    const listShape = shapeOf(random, random.int(0, 2), [0, 1, 2, 5]);
    await checkOp('Gather', [x, indicesInto(random, size, listShape, indexType)], { axis }, EXACT);
    const within = x.shape.map((dim) => random.int(1, dim)).with(axis, random.int(1, 9));
    await checkOp('GatherElements', [x, indicesInto(random, size, within, indexType)], { axis: axis - rank }, EXACT);
    const tuples = tuplesInto(random, x.shape.slice(axis, random.int(axis + 1, rank)), [...x.shape.slice(0, axis), 3]);
    await checkOp('GatherND', [x, tuples], { batch_dims: axis }, EXACT);
    await checkOp('Compress', [x, random.tensor([random.int(1, size)], 'bool')], { axis }, EXACT);
  }
});

// onnxruntime gathers only the first string of each row, so it is no oracle here.
test('Gather of rows of strings', async () => {
  const text = (letters, shape) => tensorOf([...letters], shape, 'string');
  expectClose(await runOp('Gather', [text('abcdef', [3, 2]), ints(2, -3, 2)]), [text('efabef', [3, 2])]);
});

test('Gather of long embedding rows', () => {
  const random = rng(2);
  return checkOp('Gather', [random.tensor([101, 387]), indicesInto(random, 101, [3, 211])], {}, { constants: [0] });
});

describe('scattering', () => {
  test('ScatterND of two elements', async () => {
    const indices = tensorOf([0, 1, 1, 3], [2, 2], 'int64');
    const [y] = await checkOp('ScatterND', [tensorOf(Array(8).fill(0), [2, 4]), indices, tensorOf([5, 7])]);
    expect([...y.data]).toEqual([0, 5, 0, 0, 0, 0, 0, 7]);
  });

  test.each(['none', 'add', 'mul', 'max', 'min'])('reduction %s, with repeated indices', async (reduction) => {
    const random = rng(3);
    for (const dtype of ['float32', 'float64', 'int8', 'int32', 'int64', 'uint64']) {
      const x = random.tensor(shapeOf(random, 3), dtype);
      const axis = random.int(0, 2);
      const within = x.shape.map((dim) => random.int(1, dim)).with(axis, 6);
      const elements = [x, indicesInto(random, x.shape[axis], within), random.tensor(within, dtype)];
      await checkOp('ScatterElements', elements, { axis, reduction });
      const rows = random.tensor([2, 3, ...x.shape.slice(axis + 1)], dtype);
      await checkOp('ScatterND', [x, tuplesInto(random, x.shape.slice(0, axis + 1), [2, 3]), rows], { reduction });
    }
  });

  test('float16 sums are kept in float32 until the end', async () => {
    const inputs = [tensorOf([2048], [1], 'float16'), ints(0, 0), tensorOf([1, 1], [2], 'float16')];
    expectClose(
      await runOp('ScatterElements', inputs, { reduction: 'add' }),
      [tensorOf([2050], [1], 'float16')],
      EXACT,
    );
  });

  test('data that is still needed is not overwritten', () => {
    const feeds = { x: tensorOf([1, 2, 3]), u: tensorOf([9]) };
    const nodes = [
      node('Neg', 'x', 'data'),
      node('ScatterElements', ['data', 'i', 'u'], 's'),
      node('Sub', ['s', 'data'], 'y'),
    ];
    return checkModel(model({ nodes, inputs: feeds, outputs: ['y'], initializers: { i: ints(1) } }), feeds);
  });

  test('a circular TensorScatter wraps each batch row at its own place', async () => {
    const inputs = [tensorOf(Array(12).fill(0), [2, 2, 3]), tensorOf([1, 2, 3, 4, 5, 6, 7, 8], [2, 2, 2]), ints(2, 7)];
    expectClose(await runOp('TensorScatter', inputs, { axis: -1, mode: 'circular' }, { opset: 24 }), [
      tensorOf([2, 0, 1, 4, 0, 3, 0, 5, 6, 0, 7, 8], [2, 2, 3]),
    ]);
  });

  test.each([0, 1, -1])('OneHot along axis %d skips indices out of range', (axis) =>
    checkOp('OneHot', [tensorOf([0, -1, 3, -4, 2, -3], [2, 3], 'int64'), ints(3), tensorOf([-1, 5])], { axis }),
  );
});

describe('TopK', () => {
  test.each(['float32', 'float64', 'int32', 'int64'])('%s along any axis, with ties', async (dtype) => {
    const random = rng(4);
    for (let i = 0; i < 10; i++) {
      const axis = random.int(0, 1);
      const length = random.pick([1, 7, 33, 1009]);
      const shape = [2, 2].with(axis, length);
      const x = tensorOf(
        times(2 * length, () => random.int(-200, 200)),
        shape,
        dtype,
      );
      const k = Math.min(length, random.pick([1, 2, 32, 33, 100, length]));
      await checkOp('TopK', [x, ints(k)], { axis, largest: random.int(0, 1) }, { outputs: 2, ...EXACT });
    }
  });

  test.each([1, 50, 50257])('the top %d of a vocabulary, shuffled or rising', async (k) => {
    const shuffled = rng(5).tensor([1, 50257]);
    for (const x of [shuffled, { ...shuffled, data: shuffled.data.toSorted() }]) {
      await checkOp('TopK', [x, ints(k)], {}, { outputs: 2, ...EXACT });
    }
  });

  test('NaN is largest, and zeros of either sign tie', async () => {
    const x = tensorOf([-0, Infinity, ...Array(40).fill(0), NaN, -Infinity]);
    const top = async (largest) => (await runOp('TopK', [x, ints(3)], { largest }, { outputs: 2 }))[1];
    expectClose(await top(1), ints(42, 1, 0));
    expectClose(await top(0), ints(43, 0, 2));
  });

  test('64-bit integers keep every bit', async () => {
    const x = tensorOf([2n ** 63n, 5n, 2n ** 63n + 1n], [3], 'uint64');
    expectClose((await runOp('TopK', [x, ints(2)], {}, { outputs: 2 }))[1], ints(2, 0));
  });
});

test.each(['float32', 'int8', 'int64', 'string'])('Unique of %s', async (dtype) => {
  const random = rng(6);
  for (const axis of [undefined, 0, -1]) {
    for (const sorted of [0, 1]) {
      const shape = axis === 0 ? [53, 2] : [2, 53];
      const values = times(106, () => random.int(-2, 2));
      const x = tensorOf(dtype === 'string' ? values.map(String) : values, shape, dtype);
      await checkOp('Unique', [x], { axis, sorted }, { outputs: 4 });
    }
  }
});

test('NonZero', async () => {
  const random = rng(7);
  await checkOp('NonZero', [random.tensor([3, 5, 7], 'bool')]);
  await checkOp('NonZero', [tensorOf([0, -0, NaN, 1e-30], [2, 2])]);
  await checkOp('NonZero', [tensorOf([0, 2n ** 32n], [2], 'int64')]);
  await checkOp('NonZero', [random.tensor([2, 0])]);
  const [y] = await runOp('NonZero', [tensorOf(['', 'a'], [2], 'string')]);
  expect([...valuesOf(y)]).toEqual([1n]);
});

const data = rng(8).tensor([2, 3]);
const matrix = (...values) => tensorOf(values, [1, values.length], 'int64');

test.each([
  ['Gather', [data, ints(0, 2)], {}, /index 2 is out of range for axis 0 of \[2, 3\]/],
  ['Gather', [data, ints(2n ** 32n)], {}, /index 4294967296 is out of range/],
  ['Gather', [data, ints(0, 1, 2n ** 32n, 0, 1)], {}, /index 4294967296 is out of range/],
  ['Gather', [data, ints(0, 2n ** 32n - 1n, 1, 0)], {}, /index 4294967295 is out of range/],
  ['Gather', [data, ints(-2, 1, -1, -3)], {}, /index -3 is out of range/],
  ['Gather', [data, tensorOf([2, 0, 0, 0, 3], [5], 'int32')], {}, /index 2 is out of range/],
  ['Gather', [tensorOf([], [0]), ints(0)], {}, /index 0 is out of range/],
  ['GatherElements', [data, matrix(-4)], { axis: 1 }, /index -4 is out of range for axis 1/],
  ['GatherElements', [data, matrix(0, 0, 0, 0)], {}, /reach past data \[2, 3\]/],
  ['GatherND', [data, matrix(1, 3)], {}, /index 3 is out of range for axis 1/],
  ['GatherND', [data, matrix(0, 0, 0)], {}, /do not fit/],
  ['ScatterND', [data, matrix(2), tensorOf([1, 2, 3], [1, 3])], {}, /index 2 is out of range/],
  ['ScatterND', [data, matrix(0), tensorOf([1, 2], [1, 2])], {}, /expected \[1, 3\]/],
  ['ScatterElements', [data, matrix(0), tensorOf([1], [1, 1])], { reduction: 'mean' }, /expected one of/],
  ['TensorScatter', [data, tensorOf([1, 2], [2, 1]), ints(0, 3)], { axis: 1 }, /from index 3 into a cache of 3/],
  ['Compress', [data, tensorOf([0, 0, 1], [3], 'bool')], { axis: 0 }, /selects element 2/],
  ['TopK', [data, ints(4)], {}, /top 4 along axis -1 of \[2, 3\]/],
  ['OneHot', [ints(0), ints(-1), tensorOf([0, 1])], {}, /must not be negative/],
])('%s refuses bad input, case %#', (op, inputs, attrs, message) =>
  expect(runOp(op, inputs, attrs, { opset: 24 })).rejects.toThrow(message),
);
