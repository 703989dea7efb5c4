import { expectClose } from '../support/compare.js';
import { float, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, outer, subgraph, withModel } from './expressions.js';

const { Add, Cast, Clip, Conv, ConvInteger, DynamicQuantizeLinear, Gather, Gelu, Gemm, MatMul, MatMulInteger } = op;
const { DequantizeLinear, Mul, QuantizeLinear, Relu, Transpose } = op;
const random = rng(1);
const scales = (...shape) => random.tensor(shape, 'float32', { min: 0.003, max: 0.02 });
// Seven bits keep onnxruntime's products from saturating.
const levels = (shape, dtype = 'int8') => random.tensor(shape, dtype, dtype === 'int8' ? { min: -64, max: 63 } : {});
const weights = (shape, parameters, attrs = {}, dtype = 'int8') =>
  DequantizeLinear(levels(shape, dtype), scales(...parameters), levels(parameters, dtype), attrs);
const CONV = 'weft.IntegerConv';
const MATMUL = 'weft.IntegerMatMul';
const WEIGHT_ONLY = 'weft.DequantizedMatMul';

describe('dynamic quantisation', () => {
  const DYNAMIC = 'DynamicQuantizeLinear';
  const quantized = () => named(['q', 'scale', 'zero'], DynamicQuantizeLinear('x'));
  const inputs = { x: ['n', 5, 24] };
  const sums = (q) => MatMulInteger(q, levels([24, 5]), 'zero', levels([5]));
  const scaled = (product, scale = scales(5), to = 1) => Mul(Cast(product, { to }), Mul('scale', scale));

  test('takes the scales, the bias and the activation', async () => {
    const y = Gelu(Add(random.tensor([5]), scaled(sums(quantized()))));
    expect(await optimized(y, inputs)).toEqual([DYNAMIC, MATMUL]);
  });

  test('quantises a shared input once', async () => {
    const q = quantized();
    expect(await optimized([scaled(sums(q)), scaled(sums(q), scales())], inputs)).toEqual([DYNAMIC, MATMUL, MATMUL]);
  });

  test('covers convolution', async () => {
    const product = ConvInteger(quantized(), levels([5, 3, 2, 2], 'uint8'), 'zero', levels([], 'uint8'), {
      pads: [1, 1, 0, 0],
    });
    const y = Relu(Add(scaled(product, scales()), random.tensor([1, 5, 1, 1])));
    const again = ConvInteger(
      named(['q2', 'scale2', 'zero2'], DynamicQuantizeLinear(y)),
      levels([4, 5, 1, 2]),
      'zero2',
    );
    const z = Mul(Cast(again, { to: 1 }), Mul('scale2', scales(4, 1, 1)));
    expect(await optimized(z, { x: [2, 3, 5, 5] })).toEqual([DYNAMIC, 'Transpose', CONV, DYNAMIC, CONV, 'Transpose']);
  });

  test('leaves scales by row, and sums that are read elsewhere', async () => {
    expect(await optimized(scaled(sums(quantized()), scales(5, 1)), inputs)).toContain('MatMulInteger');
    const product = sums(quantized());
    expect(await optimized([scaled(product), product], inputs)).toContain('MatMulInteger');
  });

  test.each([
    ['a bias by row', (y) => Add(y, random.tensor([5, 1]))],
    ['a bias that adds an axis', (y) => Add(y, random.tensor([1, 1, 1, 5]))],
    ['a bias after the activation', (y) => Add(Relu(y), random.tensor([5]))],
    ['a sum of the product with itself', (y) => Add(y, y)],
    ['a second activation', (y) => Gelu(Relu(y))],
  ])('leaves %s', async (_, tail) => {
    expect(await optimized(tail(scaled(sums(quantized()))), inputs)).toHaveLength(3);
  });

  test('leaves a bias along the width of a convolution', async () => {
    const product = ConvInteger(quantized(), levels([5, 3, 1, 1], 'uint8'), 'zero');
    expect(await optimized(Add(scaled(product, scales()), random.tensor([5])), { x: [1, 3, 5, 5] })).toContain('Add');
  });
});

describe('static quantisation', () => {
  const rounded = (value, dtype = 'uint8') => {
    const zero = tensorOf([dtype === 'uint8' ? 121 : -3], [], dtype);
    return DequantizeLinear(QuantizeLinear(value, 0.04, zero), 0.04, zero);
  };
  const bias = (count) => DequantizeLinear(random.tensor([count], 'int32'), scales(count), { axis: 0 });
  // A sum in another order can move a result by one level.
  const products = async (y, inputs) =>
    (await optimized(y, inputs, { scale: 0.01 })).filter((name) => name !== 'DequantizeLinear');

  test.each(['uint8', 'int8'])('keeps a chain of convolutions in %s', async (dtype) => {
    const first = Relu(
      Conv(rounded('x', dtype), weights([6, 3, 3, 3], [6], { axis: 0 }), bias(6), { pads: [1, 1, 1, 1] }),
    );
    const second = Clip(Conv(rounded(first, dtype), weights([6, 1, 3, 3], []), { group: 6 }), 0, 6);
    const plan = await products(rounded(second, dtype), { x: [2, 3, 7, 6] });
    expect(plan).toEqual(['QuantizeLinear', 'Transpose', CONV, CONV, 'Transpose']);
  });

  test('keeps QLinear operators channels-last between convolutions', async () => {
    const [s, z] = [0.04, tensorOf([121], [], 'uint8')];
    const conv = (x) => op.QLinearConv(x, s, z, levels([4, 4, 1, 1]), scales(4), levels([]), s, z);
    const first = conv(QuantizeLinear('x', s, z));
    const shifted = op['com.microsoft.QLinearAdd'](levels([4, 1, 1], 'uint8'), s, z, first, s, z, s, z);
    const y = DequantizeLinear(conv(shifted), scales(4), levels([4], 'uint8'));
    expect((await products(y, { x: [2, 4, 3, 4] })).filter((name) => name === 'Transpose')).toHaveLength(2);
  });

  test.each([
    ['MatMul', () => Add(MatMul(rounded('x'), weights([9, 7], [7])), bias(7))],
    ['MatMul and Gelu', () => Gelu(MatMul(rounded('x'), weights([9, 7], [7])))],
    ['Gemm', () => Gemm(rounded('x'), weights([7, 9], [7], { axis: 0 }), bias(7), { transB: 1 })],
    ['Gemm with a transposed A', () => Gemm(rounded('x'), weights([9, 7], []), { transA: 1 })],
    ['a product of activations', (x = rounded('x')) => MatMul(x, x)],
  ])('fuses %s', async (_, product) => {
    expect(await products(rounded(product()), { x: [9, 9] })).toEqual(['QuantizeLinear', MATMUL]);
  });

  test.each([
    ['scales along the summed axis', MatMul(rounded('x'), weights([9, 9], [9], { axis: 0 }))],
    ['a scaled Gemm', Gemm(rounded('x'), weights([9, 9], []), { alpha: float(2) })],
    ['a scaled bias', Gemm(rounded('x'), weights([9, 9], []), bias(9), { beta: float(2) })],
    ['16-bit activations', MatMul(rounded('x', 'int16'), weights([9, 9], []))],
  ])('leaves %s', async (_, y) => {
    expect(await optimized(y, { x: [9, 9] }, { scale: 1e-4 })).not.toContain(MATMUL);
  });
});

describe('quantised weights', () => {
  const plan = (y, rows = 5) => optimized(y, { x: [rows, 70] }, { scale: 1e-4 });

  test.each([
    ['one scale', MatMul('x', weights([70, 11], []))],
    ['no zero point', MatMul('x', DequantizeLinear(levels([70, 11], 'uint8'), scales(11)))],
    ['scales by column', Relu(Add(MatMul('x', weights([70, 11], [11], { axis: -1 }, 'uint8')), random.tensor([11])))],
    ['blocks of int4', MatMul('x', weights([70, 11], [3, 11], { axis: 0, block_size: 32 }, 'int4'))],
    ['one long block', MatMul('x', weights([70, 11], [1, 11], { axis: 0, block_size: 128 }, 'uint4'))],
    ['a transpose', MatMul('x', Transpose(weights([11, 70], [11], { axis: 0 })))],
    ['Gemm', Gemm('x', weights([11, 70], [11, 5], { block_size: 16 }, 'uint4'), random.tensor([11]), { transB: 1 })],
  ])('are multiplied as they are, with %s', async (_, y) => {
    for (const rows of [1, 5]) expect(await plan(y, rows)).toEqual([WEIGHT_ONLY]);
  });

  test.each([
    ['scales by row', weights([70, 11], [70], { axis: 0 })],
    ['blocks across columns', weights([70, 32], [70, 2], { block_size: 16 })],
    ['odd blocks', weights([70, 11], [7, 11], { axis: 0, block_size: 10 })],
  ])('are expanded, with %s', async (_, b) => {
    expect(await plan(MatMul('x', b))).toContain('DequantizeLinear');
  });

  const GATHER = ['com.microsoft.GatherBlockQuantized'];
  test.each([
    ['one scale', weights([9, 12], [], {}, 'uint8'), ['Gather', 'DequantizeLinear']],
    ['scales by row', weights([9, 12], [9], { axis: 0 }), GATHER],
    ['scales by column', weights([9, 12], [12], {}, 'uint8'), GATHER],
    ['blocks', weights([9, 12], [9, 3], { block_size: 5 }, 'int4'), GATHER],
    ['uint8 and no zero point', DequantizeLinear(levels([9, 12], 'uint8'), scales(12)), ['DequantizeLinear', 'Gather']],
  ])('are gathered with %s', async (_, table, expected) => {
    for (const axis of [0, 1]) {
      const plan = await optimized(Gather(table, 'i', { axis }), { i: { dtype: 'int64', shape: [2, 3] } });
      expect(plan.filter((name) => name !== 'Unsqueeze')).toEqual(expected);
    }
  });
});

describe('packed weights', () => {
  const nBits = (w, s) => op['com.microsoft.MatMulNBits']('x', w, s, { K: 70, N: 27, bits: 4, block_size: 32 });
  const image = { x: { dtype: 'uint8', shape: [1, 12, 4, 4] } };
  const rows = { x: [2, 70] };

  test.each([
    ['MatMulInteger', levels([2, 7, 11]), (w) => MatMulInteger('x', w), { x: { dtype: 'uint8', shape: [3, 7] } }],
    ['ConvInteger', levels([10, 6, 2, 3]), (w) => ConvInteger('x', w, { group: 2 }), image],
    ['depthwise ConvInteger', levels([12, 1, 3, 3]), (w) => ConvInteger('x', w, { group: 12 }), image],
    ['MatMulNBits', levels([27, 3, 16], 'uint8'), (w) => nBits(w, scales(27, 3)), rows],
    ["MatMulNBits' scales", scales(27, 3), (s) => nBits(levels([27, 3, 16], 'uint8'), s), rows],
    ['int4 MatMul', levels([70, 10], 'int4'), (w) => MatMul('x', DequantizeLinear(w, scales())), rows],
  ])('of %s can be read back', async (_, tensor, product, inputs) => {
    const { bytes, feeds } = build(product(named('w', { ...tensor })), inputs);
    const { w } = await withModel(bytes, {}, (model) => model.run(feeds, { outputs: ['w'] }));
    expectClose(w, tensor, { rtol: 0, atol: 0 });
  });

  test.each([0, 1])('serve both branches of an If, on %d', async (condition) => {
    const [w, s] = [outer(levels([27, 3, 16], 'uint8')), outer(scales(27, 3))];
    const y = op.If('c', { then_branch: subgraph(nBits(w, s)), else_branch: subgraph(Relu(nBits(w, s))) });
    const feeds = { c: tensorOf([condition], [], 'bool') };
    expect(await optimized(y, { ...rows, c: { dtype: 'bool', shape: [] } }, { feeds, scale: 1e-4 })).toEqual(['If']);
  });
});
