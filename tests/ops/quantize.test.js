import { model, node, operatorModel, tensorOf, valuesOf } from '../support/onnx.js';
import { checkModel, checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(1);
const EXACT = { rtol: 0, atol: 0 };
const scales = (shape) => random.tensor(shape, 'float32', { min: 0.003, max: 0.02 });

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return Object.values(await runWeft(bytes, feeds));
}

const GRANULARITIES = [
  [[3, 37], [], {}],
  [[0, 3], [], {}],
  [[2, 5, 19], [5], {}],
  [[2, 5, 19], [19], { axis: -1 }],
  [[3, 41], [3], { axis: 0 }],
  [[3, 41], [3, 3], { axis: 1, block_size: 18 }],
  [[2, 7, 21], [2, 3, 21], { axis: 1, block_size: 3 }],
];

describe.each(['uint8', 'int8', 'uint16', 'int16', 'uint4', 'int4'])('%s levels', (dtype) => {
  test('quantise and dequantise as in onnxruntime, at every granularity', async () => {
    for (const [shape, parameters, attrs] of GRANULARITIES) {
      const feeds = { x: random.tensor(shape, 'float32', { min: -2, max: 2 }) };
      const initializers = { s: scales(parameters), z: random.tensor(parameters, dtype) };
      const nodes = [
        node('QuantizeLinear', ['x', 's', 'z'], 'q', attrs),
        node('DequantizeLinear', ['q', 's', 'z'], 'y', attrs),
      ];
      await checkModel(model({ nodes, inputs: feeds, outputs: ['y'], initializers }), feeds, EXACT);
    }
  });
});

test('QuantizeLinear rounds ties to even before it adds an odd zero point, and saturates', async () => {
  const x = tensorOf([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, Infinity, -Infinity]);
  const [y] = await run('QuantizeLinear', [x, tensorOf([1], []), tensorOf([3], [], 'int8')]);
  expect([...y.data]).toEqual([3, 5, 5, 3, 1, 127, -128, 127, -128]);
});

test('QuantizeLinear divides in the precision it is asked for', async () => {
  // 304.4 / 3 is 101.47, but in float16 the operand is 304.5 and the quotient 101.5.
  const inputs = [tensorOf([304.4]), tensorOf([3], [])];
  expect([...(await run('QuantizeLinear', inputs))[0].data]).toEqual([101]);
  expect([...(await run('QuantizeLinear', inputs, { precision: 10 }))[0].data]).toEqual([102]);
});

test('DequantizeLinear takes int32, and gives the type of its scale', async () => {
  await checkOp('DequantizeLinear', [random.tensor([7], 'int32'), scales([7])], { axis: 0 }, EXACT);
  const [y] = await run('DequantizeLinear', [tensorOf([1, -3], [2], 'int8'), tensorOf([0.5], [], 'float16')]);
  expect([y.dtype, ...valuesOf(y)]).toEqual(['float16', 0.5, -1.5]);
});

test.each([
  [[1], -1, 1],
  [[7, 13], 0.5, 3],
  [[7, 13], -3, -0.5],
  [[5], 0, 0],
  [[129, 257], -7, 11],
])('DynamicQuantizeLinear of %j in [%d, %d] has the bits of onnxruntime', (shape, min, max) =>
  checkOp('DynamicQuantizeLinear', [random.tensor(shape, 'float32', { min, max })], {}, { outputs: 3, ...EXACT }),
);

test.each([
  ['scales that do not match the axis', [4], [4], {}, /expected \[3\]/],
  ['zero points that do not match the scales', [3], [2], {}, /expected \[3\]/],
  ['too few blocks', [2, 1], [2, 1], { block_size: 2 }, /expected \[2, 2\]/],
  ['a negative block size', [3], [3], { block_size: -1 }, /block_size/],
])('DequantizeLinear refuses %s', async (_, scale, zero, attrs, message) => {
  const inputs = [random.tensor([2, 3], 'int8'), scales(scale), random.tensor(zero, 'int8')];
  await expect(run('DequantizeLinear', inputs, attrs)).rejects.toThrow(message);
});

describe('GatherBlockQuantized', () => {
  const indices = tensorOf([4, 0, -1, 2, 2, 1], [2, 3], 'int64');
  const check = (data, scale, zero, attrs) =>
    checkOp('com.microsoft.GatherBlockQuantized', [data, indices, scale, zero], attrs, { constants: [0, 2, 3] });

  test.each([2, 4, 8])('reads %d bits packed in uint8', async (bits) => {
    const data = random.tensor([5, (48 * bits) / 8], 'uint8');
    for (const zero of [null, random.tensor([5, Math.ceil((3 * bits) / 8)], 'uint8')])
      await check(data, scales([5, 3]), zero, { bits, block_size: 16 });
  });

  test.each([
    ['int4', 0, 1],
    ['uint4', 1, 1],
    ['int4', 2, 1],
  ])('reads %s along axis %d, quantised along %d', async (dtype, gather_axis, quantize_axis) => {
    for (const zero of [null, random.tensor([5, 3, 6], dtype)])
      await check(random.tensor([5, 40, 6], dtype), scales([5, 3, 6]), zero, {
        gather_axis,
        quantize_axis,
        block_size: 16,
      });
  });

  test('refuses an index out of range', async () => {
    const inputs = [random.tensor([3, 8], 'uint8'), indices, scales([3, 1])];
    await expect(run('com.microsoft.GatherBlockQuantized', inputs, { block_size: 16 })).rejects.toThrow(/4/);
  });
});

describe.each(['uint8', 'int8'])('QLinear operators on %s', (dtype) => {
  const parameters = () => [scales([]), random.tensor([], dtype)];
  const operand = (...shape) => [random.tensor(shape, dtype), ...parameters()];
  const probabilities = [tensorOf([1 / 256], []), tensorOf([dtype === 'int8' ? -128 : 0], [], dtype)];
  const pool = { kernel_shape: [3, 2], strides: [2, 1], pads: [1, 0, 1, 1] };

  test.each([
    ['Add', [...operand(2, 3, 5), ...operand(3, 1), ...parameters()], {}],
    ['Mul', [...operand(2, 3, 5), ...operand(5), ...parameters()], {}],
    ['Sigmoid', [...operand(37), ...probabilities], {}],
    ['LeakyRelu', [...operand(37), ...parameters()], { alpha: 0.3 }],
    ['Softmax', [...operand(2, 3, 5), ...probabilities], { axis: 1, opset: 13 }],
    ['Softmax', [...operand(2, 3, 5), ...probabilities], { axis: 1, opset: 11 }],
    ['GlobalAveragePool', [...operand(2, 3, 4, 5), ...parameters()], { channels_last: 0 }],
    ['GlobalAveragePool', [...operand(2, 3, 4, 5), ...parameters()], { channels_last: 1 }],
    ['AveragePool', [...operand(2, 3, 6, 5), ...parameters()], pool],
    ['Concat', [...parameters(), ...operand(2, 3), ...operand(2, 1), ...operand(2, 4)], { axis: 1 }],
    ['Where', [random.tensor([2, 3], 'bool'), ...operand(2, 3), ...operand(3), ...parameters()], {}],
  ])('%s', (name, inputs, attrs) => checkOp(`com.microsoft.QLinear${name}`, inputs, attrs, { integerAtol: 1 }));
});
