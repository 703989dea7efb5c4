import { expectClose } from '../support/compare.js';
import { tensorOf, valuesOf } from '../support/dtypes.js';
import { operatorModel } from '../support/onnx.js';
import { checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(12);

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return (await runWeft(bytes, feeds)).y0;
}

const list = (values, dtype) => tensorOf(values, [values.length], dtype);
const results = async (...args) => Array.from(valuesOf(await run(...args)));

function randomShape() {
  const shape = Array.from({ length: random.int(1, 5) }, () => random.pick([1, 2, 3, 5]));
  shape[random.int(0, shape.length - 1)] = random.pick([1, 17, 37, 131]);
  return shape;
}

describe.each('Sum Mean SumSquare L1 L2 LogSum LogSumExp Prod Max Min'.split(' '))('Reduce%s', (kind) => {
  const op = `Reduce${kind}`;
  const range = { LogSum: { min: 0.1, max: 2 }, Prod: { min: 0.99, max: 1.01 } }[kind];

  test('over random axes', async () => {
    for (const dtype of [...Array(7).fill('float32'), 'float64', 'float16']) {
      const shape = dtype === 'float16' ? [3, 5] : randomShape();
      const axes = shape.flatMap((_, axis) => (random.bool() ? [axis - random.pick([0, shape.length])] : []));
      const inputs = [random.tensor(shape, dtype, range), ...(axes.length > 0 ? [list(axes, 'int64')] : [])];
      await checkOp(op, inputs, { keepdims: random.int(0, 1) }, dtype === 'float32' ? { atol: 1e-4 } : {});
    }
  });

  test('over long axes, which are reduced in pieces', async () => {
    for (const shape of [
      [2, 5003],
      [1, 301, 531],
    ]) {
      await checkOp(op, [random.tensor(shape, 'float32', range), list([1], 'int64')], {}, { atol: 1e-4 });
    }
  });
});

test.each([
  ['ReduceSum', 'int64', [2n ** 53n, 1n], 2n ** 53n + 1n],
  ['ReduceMean', 'int32', [2 ** 31 - 1, 2 ** 31 - 2], 2 ** 31 - 2],
  ['ReduceL1', 'int32', [-3, 4], 7],
  ['ReduceL2', 'int32', [-3, 4], 5],
  ['ReduceMax', 'uint64', [1n, 2n ** 63n], 2n ** 63n],
  ['ReduceMin', 'int8', [3, -128], -128],
  ['ReduceMax', 'float32', [1, NaN, ...Array(30).fill(2)], NaN],
  ['ReduceMin', 'float64', [1, NaN, 0], NaN],
  ['ReduceLogSumExp', 'float32', [-Infinity, -Infinity], -Infinity],
  ['ReduceLogSumExp', 'float32', [Infinity, 1], Infinity],
  ['ReduceLogSumExp', 'float32', [1000, -1000], 1000],
  ['ReduceMax', 'int32', [], -(2 ** 31)],
  ['ReduceMin', 'uint8', [], 255],
  ['ReduceMin', 'int64', [], 2n ** 63n - 1n],
  ['ReduceProd', 'int32', [], 1],
  ['ArgMax', 'int64', [49406, 320, 49407, 0], 2n],
  ['ArgMax', 'int64', [2n ** 53n, 2n ** 53n + 1n], 1n],
  ['ArgMin', 'uint64', [2n ** 63n, 1n], 1n],
  ['ArgMax', 'float32', [1, 2, 9, 4, 5, NaN, 7], 5n],
  ['ArgMin', 'float64', [1, NaN, 0], 1n],
])('%s of %s, case %#', async (op, dtype, x, expected) => {
  expect(await results(op, [list(x, dtype)])).toEqual([expected]);
});

test('no axes, with noop_with_empty_axes, still squares', async () => {
  expect(await results('ReduceSumSquare', [list([2, -3])], { noop_with_empty_axes: 1 })).toEqual([4, 9]);
});

test('a million equal terms sum accurately', async () => {
  const x = { dtype: 'float32', shape: [500000, 2], data: new Float32Array(1e6).fill(0.1) };
  expectClose(await run('ReduceMean', [x]), tensorOf([0.1], [1, 1]), { rtol: 2e-6, atol: 0 });
  expectClose(await run('ReduceMean', [x, list([0], 'int64')]), tensorOf([0.1, 0.1], [1, 2]), { rtol: 3e-6, atol: 0 });
});

test.each(['ArgMax', 'ArgMin'])('%s among many ties', async (op) => {
  for (const dtype of [...Array(12).fill('float32'), 'float64', 'int32', 'uint8']) {
    const shape = randomShape();
    const x = tensorOf(Array.from(random.tensor(shape, 'int32', { min: 0, max: 9 }).data), shape, dtype);
    const axis = random.int(-shape.length, shape.length - 1);
    await checkOp(op, [x], { axis, keepdims: random.int(0, 1), select_last_index: random.int(0, 1) });
  }
});

test.each(['Softmax', 'LogSoftmax', 'Hardmax'])('%s along any axis', async (op) => {
  for (const dtype of [...Array(12).fill('float32'), ...(op === 'Hardmax' ? [] : ['float64'])]) {
    const shape = randomShape();
    const x = random.tensor(shape, dtype, { min: 990, max: 1010 });
    await checkOp(op, [x], { axis: random.int(-shape.length, shape.length - 1) });
  }
  await checkOp(op, [random.tensor([3, 5003])]);
});

test('Softmax gives masked elements exactly zero', async () => {
  expect(await results('Softmax', [list([1, -Infinity, -3e38, -10000, 1])])).toEqual([0.5, 0, 0, 0, 0.5]);
});

test.each(['float32', 'float64', 'int32', 'int64'])('CumSum of %s', async (dtype) => {
  for (const [exclusive, reverse] of [
    [0, 0],
    [0, 1],
    [1, 0],
    [1, 1],
  ]) {
    const shape = randomShape();
    const axis = tensorOf([random.int(-shape.length, shape.length - 1)], [], 'int32');
    await checkOp('CumSum', [random.tensor(shape, dtype), axis], { exclusive, reverse });
  }
});

test.each([
  ['ReduceSum', [random.tensor([2, 3]), list([2], 'int64')], {}, /axis 2/],
  ['Softmax', [random.tensor([2, 3])], { axis: -3 }, /axis -3/],
  ['ArgMax', [random.tensor([0, 3])], {}, /no element/],
  ['CumSum', [random.tensor([2]), list([0, 0], 'int64')], {}, /one element/],
])('%s refuses a bad axis', (op, inputs, attrs, message) => expect(run(op, inputs, attrs)).rejects.toThrow(message));
