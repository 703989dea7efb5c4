import { activations, SPREADS } from '../support/activations.js';
import { float, operatorModel, tensorOf } from '../support/onnx.js';
import { checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(2);
const scales = (shape = []) => random.tensor(shape, 'float32', { min: 0.003, max: 0.02 });
// onnxruntime's products of uint8 and int8 saturate on some processors unless the int8 has only 7 bits.
const weights = (shape, dtype) => random.tensor(shape, dtype, dtype === 'int8' ? { min: -64, max: 63 } : {});
const TYPES = [
  ['uint8', 'uint8'],
  ['uint8', 'int8'],
  ['int8', 'int8'],
];

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return (await runWeft(bytes, feeds)).y0;
}

describe('MatMulInteger', () => {
  test.each([1, 9])('does not saturate, with %d rows', async (rows) => {
    const a = tensorOf(Array(rows * 64).fill(255), [rows, 64], 'uint8');
    const b = tensorOf(Array(64).fill([127, -128]).flat(), [64, 2], 'int8');
    for (const constants of [[], [1]]) {
      const y = await run('MatMulInteger', [a, b], {}, { constants });
      expect([...y.data]).toEqual(Array(rows).fill([2072640, -2088960]).flat());
    }
  });

  test.each(TYPES)('of %s by %s at awkward sizes', async (aType, bType) => {
    for (let i = 0; i < 14; i++) {
      const [m, k, n] = [
        [1, 3, 4, 7, 131],
        [1, 5, 16, 67],
        [1, 8, 13, 71],
      ].map(random.pick);
      const zeros = [random.tensor([], aType), weights(random.pick([[], [n]]), bType)];
      const inputs = [random.tensor([m, k], aType), weights([k, n], bType), ...zeros.slice(0, i % 3)];
      await checkOp('MatMulInteger', inputs, {}, { constants: i % 2 ? [1, 3] : [] });
    }
  });

  test.each([
    [
      [2, 3, 5],
      [5, 4],
    ],
    [
      [3, 5],
      [2, 5, 4],
    ],
    [
      [2, 1, 6, 5],
      [3, 5, 9],
    ],
    [[5], [2, 5, 4]],
    [[2, 3, 5], [5]],
    [
      [0, 5],
      [5, 4],
    ],
  ])('broadcasts %j by %j', (a, b) =>
    checkOp('MatMulInteger', [random.tensor(a, 'uint8'), random.tensor(b, 'uint8')], {}, { constants: [1] }),
  );

  test('sums nothing to zero', async () => {
    const y = await run('MatMulInteger', [random.tensor([5, 0], 'int8'), random.tensor([0, 2], 'int8')]);
    expect([...y.data]).toEqual(Array(10).fill(0));
  });

  test.each([
    [[5], [3], (_, i) => i, (_, j) => j],
    [[2, 5, 1], [2, 1, 3], (batch, i) => batch * 5 + i, (batch, j) => batch * 3 + j],
  ])('takes zero points by row %j and by column %j', async (aZeros, bZeros, aIndex, bIndex) => {
    const inputs = [[2, 5, 7], [2, 7, 3], aZeros, bZeros].map((shape) => random.tensor(shape, 'int8'));
    const [a, b, za, zb] = inputs.map(({ data }) => data);
    const expected = Array.from({ length: 30 }, (_, at) => {
      const [batch, i, j] = [Math.floor(at / 15), Math.floor(at / 3) % 5, at % 3];
      let sum = 0;
      for (let k = 0; k < 7; k++)
        sum += (a[batch * 35 + i * 7 + k] - za[aIndex(batch, i)]) * (b[batch * 21 + k * 3 + j] - zb[bIndex(batch, j)]);
      return sum;
    });
    expect([...(await run('MatMulInteger', inputs)).data]).toEqual(expected);
  });

  test.each([
    [
      [
        [2, 3],
        [4, 5],
      ],
      /expected B to have 3 rows/,
    ],
    [[[2, 3], [3, 5], [3]], /input 2 has shape \[3\]/],
    [[[2, 3], [3, 5], [], [4]], /input 3 has shape \[4\]/],
  ])('refuses %j', (shapes, message) =>
    expect(
      run(
        'MatMulInteger',
        shapes.map((shape) => random.tensor(shape, 'uint8')),
      ),
    ).rejects.toThrow(message),
  );
});

describe.each(TYPES)('scaled products of %s and %s', (aType, bType) => {
  const a = (...shape) => [random.tensor(shape, aType), scales(), random.tensor([], aType)];
  const b = (shape, columns) => [weights(shape, bType), scales(columns), weights(columns, bType)];
  const y = [tensorOf([0.07], []), random.tensor([], aType)];

  test('QLinearMatMul', async () => {
    await checkOp('QLinearMatMul', [...a(2, 7, 33), ...b([33, 21], [21]), ...y], {}, { constants: [3] });
    await checkOp('QLinearMatMul', [...a(1, 33), ...b([33, 80], []), ...y]);
  });

  test('QGemm', async () => {
    const bias = (...shape) => random.tensor(shape, 'int32');
    const op = 'com.microsoft.QGemm';
    await checkOp(op, [...a(7, 33), ...b([21, 33], [21]), bias(21), ...y], { transB: 1 }, { constants: [3] });
    await checkOp(op, [...a(33, 7), ...b([33, 21], []), bias(7, 1)], { transA: 1, alpha: float(2) });
  });

  test('MatMulIntegerToFloat and DynamicQuantizeMatMul', async () => {
    const [[x, xScale, xZero], [w, wScale, wZero]] = [a(2, 5, 33), b([33, 21], [21])];
    const bias = random.tensor([21]);
    await checkOp('com.microsoft.MatMulIntegerToFloat', [x, w, xScale, wScale, xZero, wZero, bias]);
    await checkOp('com.microsoft.DynamicQuantizeMatMul', [random.tensor([5, 33]), w, wScale, wZero, bias]);
  });

  test.each([
    [[2, 3, 9, 8], [10, 3, 3, 3], { pads: [1, 0, 2, 1], strides: [2, 1] }],
    [[1, 17, 12, 13], [70, 17, 1, 1], {}],
    [[1, 6, 7, 7], [9, 2, 2, 3], { group: 3, dilations: [2, 1], pads: [1, 1, 1, 1] }],
    [[2, 19, 7, 9], [19, 1, 3, 3], { group: 19, auto_pad: 'SAME_LOWER', strides: [2, 2] }],
    [[1, 70, 5, 5], [70, 1, 2, 3], { group: 70 }],
    [[1, 4, 11], [4, 1, 7], { group: 4, pads: [3, 3] }],
    [[1, 4, 11], [8, 1, 3], { group: 4 }],
    [[1, 5, 3], [2, 5, 3], {}],
    [[2, 2, 4, 5, 3], [3, 2, 2, 3, 2], { pads: [1, 0, 1, 0, 1, 1] }],
  ])('convolution of %j by %j', async (xShape, wShape, attrs) => {
    const [x, xScale, xZero] = a(...xShape);
    const [w, wScale, wZero] = b(wShape, []);
    await checkOp('ConvInteger', [x, w, xZero, wZero], attrs);
    const inputs = [x, xScale, xZero, w, wScale, wZero, ...y, random.tensor([wShape[0]], 'int32')];
    await checkOp('QLinearConv', inputs.with(4, scales([wShape[0]])), attrs, { constants: [3, 4, 5, 8] });
  });
});

// onnxruntime's products of two uint8 are exact on every processor.
describe.each(Object.keys(SPREADS))('activations that are %s', (spread) => {
  test.each([0, 9, 131, 255])('around a zero point of %d', async (zero) => {
    const zeros = [tensorOf([zero], [], 'uint8'), tensorOf([117], [], 'uint8')];
    for (const range of [{ min: 100, max: 150 }, {}]) {
      const check = (op, xShape, wShape, attrs) => {
        const inputs = [activations(random, xShape, spread, zero), random.tensor(wShape, 'uint8', range), ...zeros];
        return checkOp(op, inputs, attrs, { constants: [1] });
      };
      await check('MatMulInteger', [134, 421], [421, 75]);
      await check('ConvInteger', [1, 3, 9, 8], [10, 3, 3, 3], { pads: [1, 0, 2, 1] });
      await check('ConvInteger', [2, 40, 6, 5], [18, 20, 3, 2], { group: 2, dilations: [1, 2] });
    }
  });
});

describe('ConvInteger', () => {
  const x = tensorOf(Array(9).fill(2), [1, 1, 3, 3], 'uint8');

  test('takes uint8 by int8', async () => {
    const y = await run('ConvInteger', [x, tensorOf([-1, -1, -1, -1], [1, 1, 2, 2], 'int8')]);
    expect([...y.data]).toEqual([-8, -8, -8, -8]);
  });

  test('takes a zero point for each filter', async () => {
    const y = await run('ConvInteger', [
      x,
      tensorOf(Array(18).fill(5), [2, 1, 3, 3], 'int8'),
      null,
      tensorOf([1, -2], [2], 'int8'),
    ]);
    expect([...y.data]).toEqual([72, 126]);
  });

  test.each([
    [[2, 2, 1, 1], {}, /expected 2/],
    [[3, 1, 1, 1], { group: 2 }, /2 groups/],
    [[1, 1, 2], {}, /rank 4/],
  ])('refuses weights %j with %j', (shape, attrs, message) =>
    expect(run('ConvInteger', [x, random.tensor(shape, 'int8')], attrs)).rejects.toThrow(message),
  );
});
