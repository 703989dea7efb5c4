import { expectClose } from '../support/compare.js';
import { float, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized, outer, subgraph, withModel } from './expressions.js';

const { Add, Cast, Clip, Conv, ConvInteger, DynamicQuantizeLinear, Gather, Gelu, Gemm, MatMul, MatMulInteger } = op;
const { Concat, DequantizeLinear, Div, Floor, MaxPool, Mul, QuantizeLinear, Relu, Reshape, Transpose } = op;
const contrib = (name, ...operands) => op[`com.microsoft.${name}`](...operands);
const random = rng(1);
const scales = (...shape) => random.tensor(shape, 'float32', { min: 0.003, max: 0.02 });
// Seven bits keep onnxruntime's products from saturating.
const levels = (shape, dtype = 'int8') => random.tensor(shape, dtype, dtype === 'int8' ? { min: -64, max: 63 } : {});
const weights = (shape, parameters, attrs = {}, dtype = 'int8') =>
  DequantizeLinear(levels(shape, dtype), scales(...parameters), levels(parameters, dtype), attrs);
const CONV = 'weft.IntegerConv';
const MATMUL = 'weft.IntegerMatMul';
const WEIGHT_ONLY = 'weft.DequantizedMatMul';

/** As `optimized`, and the fusions must change no bit. */
async function exactly(results, inputs, options = {}) {
  const { bytes, feeds } = build(results, inputs, options);
  const separate = await runWeft(bytes, feeds, { ...options.load, optimize: false });
  expectClose(await runWeft(bytes, feeds, options.load), separate, { rtol: 0, atol: 0 });
  return optimized(results, inputs, options);
}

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

  const image = { x: [2, 6, 5, 4] };
  const convolved = (shape, attrs = {}) =>
    ConvInteger(quantized(), levels(shape, 'uint8'), 'zero', levels([], 'uint8'), attrs);
  const byFilter = (count) => random.tensor([1, count, 1, 1]);

  test.each([
    ['one group', [70, 6, 2, 2], {}],
    ['three groups', [9, 2, 3, 1], { group: 3 }],
    ['a group for each channel', [6, 1, 3, 3], { group: 6, pads: [1, 1, 1, 1] }],
    ['two filters for each channel', [12, 1, 1, 2], { group: 6 }],
  ])('takes the whole epilogue of a convolution with %s', async (_, shape, attrs) => {
    const [filters] = shape;
    const biased = () => Add(scaled(convolved(shape, attrs), scales()), byFilter(filters));
    const [height, width] = [2, 3].map((axis) => image.x[axis] + (attrs.pads ? 2 : 0) - shape[axis] + 1);
    const normalized = Add(Mul(biased(), byFilter(filters)), byFilter(filters));
    expect(await exactly(Relu(biased()), image)).toEqual([DYNAMIC, 'Transpose', CONV, 'Transpose']);
    const plan = await exactly(Relu(Add('r', normalized)), { ...image, r: [2, filters, height, width] });
    expect(plan.filter((name) => name !== 'Transpose')).toEqual([DYNAMIC, CONV]);
  });

  test('takes an integer bias that is computed from the scales, as older quantisers wrote', async () => {
    const both = Mul('scale', scales());
    const bias = Reshape(Cast(Floor(Div(random.tensor([9]), both)), { to: 6 }), [1, -1, 1, 1]);
    const y = op.LeakyRelu(Mul(Cast(Add(convolved([9, 2, 2, 2], { group: 3 }), bias), { to: 1 }), both));
    const plan = await exactly(y, image);
    expect(plan.slice(-2)).toEqual([CONV, 'Transpose']);
    expect(plan).not.toContain('Add');
  });

  const int32 = (...shape) => random.tensor(shape, 'int32', { min: -9999, max: 9999 });
  const toFloat = (product) => Cast(product, { to: 1 });
  test.each([
    ['an integer bias', () => scaled(Add(int32(5), sums(quantized())))],
    ['scales that were multiplied beforehand', () => Mul(scales(5), toFloat(sums(quantized())))],
    ['scales one after the other', () => Add(Mul(Mul(toFloat(sums(quantized())), 'scale'), scales(5)), scales(5))],
    ['a factor after the bias', () => Mul(Add(scaled(sums(quantized())), random.tensor([5])), 0.3)],
    ['a residual', () => Gelu(Add(scaled(sums(quantized())), random.tensor([3, 5, 5])))],
    [
      'MatMulIntegerToFloat',
      () => Relu(contrib('MatMulIntegerToFloat', quantized(), levels([24, 5]), 'scale', scales(5), 'zero')),
    ],
    [
      'DynamicQuantizeMatMul',
      () => Relu(Add(contrib('DynamicQuantizeMatMul', 'x', levels([24, 5]), scales(5)), scales(5))),
    ],
  ])('takes %s', async (_, y) => {
    expect(await exactly(y(), inputs)).toEqual([DYNAMIC, MATMUL]);
  });

  test('covers a product of two activations', async () => {
    const other = named(['q2', 'scale2', 'zero2'], DynamicQuantizeLinear('k'));
    const y = Add(Mul(scaled(MatMulInteger(quantized(), other, 'zero', 'zero2'), 'scale2'), 0.125), 'r');
    expect(await exactly(y, { ...inputs, k: ['n', 24, 7], r: ['n', 5, 7] })).toEqual([DYNAMIC, DYNAMIC, MATMUL]);
  });

  test.each([
    [1, 3],
    [3, 1],
  ])('broadcasts a product of %d matrices with a residual of %d', async (n, m) => {
    const y = Relu(Add(scaled(sums(quantized())), 'r'));
    expect(await exactly(y, { ...inputs, r: ['m', 5, 5] }, { sizes: { n, m } })).toEqual([DYNAMIC, MATMUL]);
    const z = Relu(Add(scaled(convolved([4, 6, 1, 1]), scales()), 'r'));
    expect(await exactly(z, { x: ['n', 6, 5, 4], r: ['m', 4, 5, 4] }, { sizes: { n, m } })).not.toContain('Add');
  });

  test('covers the DequantizeLinear form that tf2onnx writes', async () => {
    const x = Transpose(DequantizeLinear(quantized(), 'scale', 'zero'), { perm: [0, 3, 1, 2] });
    const y = Transpose(Relu(Conv(x, weights([5, 4, 2, 2], [5], { axis: 0 }), random.tensor([5]))), {
      perm: [0, 2, 3, 1],
    });
    expect(await optimized(y, image)).toEqual([DYNAMIC, CONV]);
  });

  test('leaves an integer bias by row', async () => {
    expect(await exactly(scaled(Add(sums(quantized()), int32(5, 1))), inputs)).toContain('MatMulInteger');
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
    ['a factor by row', (y) => Mul(y, random.tensor([5, 1]))],
    ['a second factor', (y) => Mul(Mul(y, 0.3), random.tensor([5]))],
    ['a factor after the residual', (y) => Mul(Add(y, random.tensor([3, 5, 5])), 0.3)],
    ['a bias after the residual', (y) => Add(Add(y, random.tensor([3, 5, 5])), random.tensor([5]))],
  ])('leaves %s', async (_, tail) => {
    expect(await exactly(tail(scaled(sums(quantized()))), inputs)).toHaveLength(3);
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
  const products = async (y, inputs) => {
    const plan = await optimized(y, inputs, { scale: 0.01 });
    return plan.toSpliced(plan.lastIndexOf('DequantizeLinear'), 1);
  };

  test.each(['uint8', 'int8'])('keeps a chain of convolutions in %s', async (dtype) => {
    const first = Relu(
      Conv(rounded('x', dtype), weights([6, 3, 3, 3], [6], { axis: 0 }), bias(6), { pads: [1, 1, 1, 1] }),
    );
    const second = Clip(Conv(rounded(first, dtype), weights([6, 1, 3, 3], []), { group: 6 }), 0, 6);
    const plan = await products(rounded(second, dtype), { x: [2, 3, 7, 6] });
    expect(plan).toEqual(['QuantizeLinear', 'Transpose', CONV, CONV, 'Transpose']);
  });

  const [s, z] = [0.04, tensorOf([121], [], 'uint8')];
  const conv = (x) => op.QLinearConv(x, s, z, levels([4, 4, 1, 1]), scales(4), levels([]), s, z);

  test('keeps QLinear operators channels-last between convolutions', async () => {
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
    ['transposed weights', () => Add(MatMul(rounded('x'), Transpose(weights([7, 9], [7], { axis: 0 }))), bias(7))],
    ['a factor', () => Relu(Mul(MatMul(rounded('x'), weights([9, 7], [7])), random.tensor([7])))],
    ['a Relu between two roundings', () => Relu(rounded(MatMul(rounded('x'), weights([9, 7], [7]))))],
  ])('fuses %s', async (_, product) => {
    expect(await products(rounded(product()), { x: [9, 9] })).toEqual(['QuantizeLinear', MATMUL]);
  });

  test('fuses a product of activations of which one is transposed', async () => {
    const x = rounded('x');
    const plan = await products(rounded(MatMul(x, Transpose(x, { perm: [0, 2, 1] }))), { x: [2, 5, 9] });
    expect(plan).toEqual(['QuantizeLinear', 'Transpose', MATMUL]);
  });

  test('fuses the channels-last convolutions that tf2onnx writes', async () => {
    const conv = (x, shape, attrs) => {
      const padded = op.Pad(Transpose(x, { perm: [0, 3, 1, 2] }), [0, 0, 0, 1, 0, 0, 1, 0]);
      const w = Transpose(weights(shape, [6], { axis: 3 }), { perm: [3, 2, 0, 1] });
      return rounded(Transpose(Relu(Conv(padded, w, bias(6), attrs)), { perm: [0, 2, 3, 1] }));
    };
    const y = conv(conv(rounded('x'), [2, 2, 3, 6], {}), [2, 2, 1, 6], { group: 6 });
    expect(await products(y, { x: [1, 5, 5, 3] })).toEqual(['QuantizeLinear', CONV, CONV]);
  });

  test("keeps a residual block in bytes, with PyTorch's casts", async () => {
    const zero = tensorOf([121], [], 'uint8');
    const cast = (value) => DequantizeLinear(Cast(QuantizeLinear(value, 0.04, zero), { to: 2 }), 0.04, zero);
    const conv = (x) => cast(Conv(x, weights([4, 4, 1, 1], [4], { axis: 0 }), bias(4)));
    const pooled = cast(MaxPool(conv(cast('x')), { kernel_shape: [2, 2] }));
    const plan = await products(conv(cast(Relu(Add(conv(pooled), pooled)))), { x: [2, 4, 5, 5] });
    expect(plan).toEqual([
      'QuantizeLinear',
      'Transpose',
      CONV,
      'weft.MaxPool',
      CONV,
      'weft.QLinearAdd',
      CONV,
      'Transpose',
    ]);
  });

  test.each([
    ['Concat', (x) => contrib('QLinearConcat', s, z, x, s, z, x, 0.03, z, { axis: 2 })],
    ['AveragePool', (x) => contrib('QLinearAveragePool', x, s, z, 0.03, z, { kernel_shape: [3, 3] })],
    ['GlobalAveragePool', (x) => contrib('QLinearGlobalAveragePool', x, s, z, 0.03, z)],
    [
      'Sigmoid and Mul',
      (x) => contrib('QLinearMul', x, s, z, contrib('QLinearSigmoid', x, s, z, 0.01, z), 0.01, z, s, z),
    ],
    ['LeakyRelu', (x) => contrib('QLinearLeakyRelu', x, s, z, s, z, { alpha: float(0.23) })],
    ['Softmax', (x) => contrib('QLinearSoftmax', x, s, z, 1 / 256, tensorOf([0], [], 'uint8'), { axis: 1, opset: 13 })],
    ['Where', (x) => contrib('QLinearWhere', random.tensor([4, 1, 1], 'bool'), x, s, z, x, 0.03, z, s, z)],
  ])('keeps the layout through QLinear%s', async (_, between) => {
    const y = DequantizeLinear(conv(between(conv(QuantizeLinear('x', s, z)))), s, z);
    const plan = await optimized(y, { x: [2, 4, 3, 5] }, { scale: 0.02 });
    expect(plan.filter((name) => name === 'Transpose')).toHaveLength(2);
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

describe.each(['uint8', 'int8'])('between products, %s', (dtype) => {
  const zero = (value = 9) => tensorOf([dtype === 'uint8' ? 128 + value : value], [], dtype);
  const real = (x = 'x', scale = 0.04) => DequantizeLinear(x, scale, zero());
  const bytes = (y, scale = 0.04, point = zero()) => QuantizeLinear(y, scale, point);
  const plan = (y, shape = [2, 4, 5, 6], options = {}) => {
    const feeds = { x: random.tensor(shape, dtype) };
    return exactly(y, { x: { dtype, shape } }, { feeds, ...options });
  };

  test.each(['Add', 'Mul'])('%s is one pass that is right for every pair of bytes', async (name) => {
    const all = Array.from({ length: 256 }, (_, i) => (dtype === 'uint8' ? i : i - 128));
    const others = tensorOf(
      all.flatMap((value) => Array(256).fill(value)),
      [256, 256],
      dtype,
    );
    const feeds = { x: tensorOf(Array(256).fill(all).flat(), [256, 256], dtype) };
    for (const activation of [(y) => y, Relu, (y) => Clip(y, -1.01, 3.3)]) {
      const y = bytes(activation(op[name](real(), DequantizeLinear(others, 0.02, zero(-30)))), 0.04, zero(-7));
      expect(await plan(y, [256, 256], { feeds })).toEqual([`weft.QLinear${name}`]);
    }
  });

  test.each([[[]], [[6]], [[4, 1, 1]], [[3, 1, 1, 1, 1]]])('Add broadcasts %j', async (shape) => {
    const other = real(random.tensor(shape, dtype), 0.013);
    for (const sum of [Add(real(), other), Add(other, real())])
      expect(await plan(bytes(sum))).toEqual(['weft.QLinearAdd']);
  });

  test('a Clip after a rounding to the same steps joins the Add', async () => {
    const sum = () => bytes(Add(real(), real('x', 0.013)));
    expect(await plan(bytes(Clip(real(sum()), -0.5, 1.03)))).toEqual(['weft.QLinearAdd']);
    expect(await plan(bytes(Relu(real(sum())), 0.1))).toEqual(['weft.QLinearAdd', 'weft.MapBytes']);
    expect(await plan(bytes(Relu(real(sum(), 0.1)), 0.1))).toEqual(['weft.QLinearAdd', 'weft.MapBytes']);
  });

  test.each([
    ['MaxPool', (x) => MaxPool(x, { kernel_shape: [3, 3], pads: [1, 1, 1, 1], strides: [2, 2] })],
    ['Transpose', Transpose],
    ['Flatten', op.Flatten],
    ['Slice', (x) => op.Slice(x, [1], [3], [2])],
    ['Gather', (x) => op.Gather(x, [1, 0, 1])],
    ['Pad', (x) => op.Pad(x, [0, 0, 1, 2, 0, 1, 0, 1])],
    ['Resize', (x) => op.Resize(x, null, tensorOf([1, 1, 2, 2]))],
    ['DepthToSpace', (x) => op.DepthToSpace(x, { blocksize: 2 })],
    ['Concat', (x) => Concat(x, x, { axis: 1 })],
  ])('%s works on the bytes', async (name, move) => {
    expect(await plan(bytes(move(real())))).toEqual([name]);
  });

  test('Split works on the bytes', async () => {
    const y = [bytes(named(['left', 'right'], op.Split(real(), [1, 3], { axis: 1 }))), bytes('right', 0.07)];
    expect(await plan(y)).toEqual(['Split', 'weft.MapBytes']);
  });

  test.each([
    ['another scale', bytes(real(), 0.03)],
    ['another zero point', bytes(real(), 0.04, zero(0))],
    ['the other type', bytes(real(), 0.04, tensorOf([9], [], dtype === 'uint8' ? 'int8' : 'uint8'))],
    ['Relu', bytes(Relu(real()))],
    ['Tanh', bytes(op.Tanh(real()), 0.011)],
    ['Abs', bytes(op.Abs(real()))],
  ])('%s is a table', async (_, y) => {
    expect(await plan(y)).toEqual(['weft.MapBytes']);
  });

  test.each([
    ['a MaxPool under a negative scale', bytes(MaxPool(real('x', -0.04), { kernel_shape: [2, 2] }), -0.04)],
    ['a Pad with ones', bytes(op.Pad(real(), [0, 0, 1, 2, 0, 1, 0, 1], 1))],
    ['a linear Resize', bytes(op.Resize(real(), null, tensorOf([1, 1, 2, 2]), { mode: 'linear' }), 0.0371)],
    ['scales by channel', bytes(Transpose(DequantizeLinear('x', scales(4))))],
    [
      'a sum of the two types',
      QuantizeLinear(Add(real(), real('x', 0.01)), 0.04, tensorOf([9], [], dtype === 'uint8' ? 'int8' : 'uint8')),
    ],
    ['a function of several elements', bytes(op.Softmax(real()), 0.0037)],
  ])('%s stays in floats', async (_, y) => {
    expect(await plan(y)).toContain('DequantizeLinear');
  });

  test('a kept value stays', async () => {
    const y = bytes(named('kept', Transpose(named('real', real()))));
    for (const keep of ['kept', 'real'])
      expect(await plan(y, [3, 4], { load: { keep: [keep] } })).toContain('DequantizeLinear');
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
    ['scales by row', weights([70, 64], [70], { axis: 0 })],
    ['blocks across columns', weights([70, 64], [70, 4], { block_size: 16 })],
    ['odd blocks', weights([70, 64], [7, 64], { axis: 0, block_size: 10 })],
  ])('are expanded, with %s', async (_, b) => {
    expect(await plan(MatMul('x', b))).toContain('DequantizeLinear');
  });

  test.each([
    ['Conv', 'float32', 0],
    ['ConvTranspose', 'float32', 1],
    ['Conv', 'float16', 0],
  ])('of a %s in %s are dequantised at load, and saved as they came', async (name, dtype, axis) => {
    const quants = levels([24, 24, 3, 3]);
    const w = DequantizeLinear(named('w', { ...quants }), random.tensor([24], dtype, { min: 0.003, max: 0.02 }), {
      axis,
    });
    const [y, inputs] = [Relu(op[name]('x', w)), { x: [1, 24, 9, 9] }];
    const plan = await optimized(y, inputs, { dtype, scale: dtype === 'float16' ? 2e-3 : 1e-5 });
    expect(plan.filter((step) => step !== 'Transpose' && step !== 'Cast')).toEqual([`weft.${name}`]);
    expect(plan.filter((step) => step === 'Cast')).toHaveLength(dtype === 'float16' ? 2 : 0);
    const { bytes, feeds } = build(y, inputs, { dtype });
    const saved = await withModel(bytes, {}, (model) => model.save({ format: 'onnx' }));
    const stored = await withModel(saved, { optimize: false }, (model) => model.run(feeds, { outputs: ['w'] }));
    expectClose(stored.w, quants, { rtol: 0, atol: 0 });
  });

  const GATHER = ['com.microsoft.GatherBlockQuantized'];
  test.each([
    ['one scale', weights([9, 12], [], {}, 'uint8'), ['Gather', 'DequantizeLinear']],
    ['scales by row', weights([9, 12], [9], { axis: 0 }), GATHER],
    ['scales by column', weights([9, 12], [12], {}, 'uint8'), GATHER],
    ['blocks', weights([9, 12], [9, 3], { block_size: 5 }, 'int4'), GATHER],
    [
      'uint8 and no zero point',
      DequantizeLinear(levels([400, 12], 'uint8'), scales(12)),
      ['DequantizeLinear', 'Gather'],
    ],
  ])('are gathered with %s', async (_, table, expected) => {
    for (const axis of [0, 1]) {
      const plan = await optimized(Gather(table, 'i', { axis }), { i: { dtype: 'int64', shape: [2, 3] } });
      expect(plan.filter((name) => name !== 'Unsqueeze')).toEqual(expected);
    }
  });
});

describe('packed weights', () => {
  const nBits = (w, s) => op['com.microsoft.MatMulNBits']('x', w, s, { K: 70, N: 27, bits: 4, block_size: 32 });
  const grouped = (w, groupOf) => {
    const groups = tensorOf(random.shuffle(Array.from({ length: 70 }, (_, k) => groupOf(k))), [70], 'int32');
    return contrib('MatMulNBits', 'x', w, scales(27, 3), null, groups, { K: 70, N: 27, bits: 4, block_size: 32 });
  };
  const image = { x: { dtype: 'uint8', shape: [1, 12, 4, 4] } };
  const rows = { x: [2, 70] };

  test.each([
    ['MatMulInteger', levels([2, 7, 11]), (w) => MatMulInteger('x', w), { x: { dtype: 'uint8', shape: [3, 7] } }],
    ['ConvInteger', levels([10, 6, 2, 3]), (w) => ConvInteger('x', w, { group: 2 }), image],
    ['depthwise ConvInteger', levels([12, 1, 3, 3]), (w) => ConvInteger('x', w, { group: 12 }), image],
    ['MatMulNBits', levels([27, 3, 16], 'uint8'), (w) => nBits(w, scales(27, 3)), rows],
    ['MatMulNBits with a permuted g_idx', levels([27, 3, 16], 'uint8'), (w) => grouped(w, (k) => k >> 5), rows],
    ['MatMulNBits with uneven groups', levels([27, 3, 16], 'uint8'), (w) => grouped(w, (k) => (k < 67 ? 2 : 0)), rows],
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
