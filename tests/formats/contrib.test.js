import { expectClose } from '../support/compare.js';
import { float, floats, model, node, operatorModel, tensorOf } from '../support/onnx.js';
import { checkModel, checkOp, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { convert, expectRefusal, withModel } from './support.js';

const random = rng(7);

const plannedOps = (bytes) => withModel(bytes, {}, async (loaded) => (await loaded.plan()).map(({ op }) => op));

describe('FusedConv', () => {
  const FUSED = 'com.microsoft.FusedConv';
  const operands = () => [random.tensor([2, 4, 7, 6]), random.tensor([6, 2, 3, 3]), random.tensor([6])];
  const window = { group: 2, pads: [1, 0, 1, 2], strides: [2, 1], dilations: [1, 2] };

  test.each([
    ...[undefined, 'Relu', 'Tanh', 'Sigmoid', 'HardSwish'].map((name) => [name, undefined]),
    ['LeakyRelu', [0.25]],
    ['Clip', [-0.5, 1]],
    ['HardSigmoid', [0.3, 0.4]],
  ])('with %s, which comes after the addend', async (activation, parameters) => {
    const attributes = { ...window, activation, activation_params: parameters && floats(parameters) };
    const [x, w, bias] = operands();
    const [y] = await checkOp(FUSED, [x, w, bias], attributes, { constants: [1, 2] });
    await checkOp(FUSED, [x, w, bias, random.tensor(y.shape)], attributes, { constants: [1, 2] });
    await checkOp(FUSED, [x, w, null, random.tensor(y.shape)], attributes);
  });

  test('runs as the Conv and Clip that it stands for', async () => {
    const [x, w, b] = operands();
    const initializers = { w, b, low: tensorOf([0], []), high: tensorOf([6], []) };
    const of = (...nodes) => model({ nodes, inputs: { x }, outputs: ['y'], initializers });
    const fused = of(
      node(FUSED, ['x', 'w', 'b'], 'y', { ...window, activation: 'Clip', activation_params: floats([0, 6]) }),
    );
    const plain = of(node('Conv', ['x', 'w', 'b'], 'sum', window), node('Clip', ['sum', 'low', 'high'], 'y'));
    expect(await plannedOps(fused)).toEqual(await plannedOps(plain));
    expect(await plannedOps(fused)).not.toContain('Clip');
  });

  test.each([
    [{ activation: 'Softmax' }, 'unsupported', /activation "Softmax"/],
    [{ activation: 'Clip', activation_params: floats([0]) }, 'invalid-model', /has 1 values: expected 2 for Clip/],
    [{ activation: 'LeakyRelu' }, 'invalid-model', /has 0 values: expected 1/],
  ])('refuses %j', (attributes, code, message) =>
    expectRefusal(operatorModel(FUSED, operands(), { ...window, ...attributes }).bytes, code, message),
  );
});

describe('FusedGemm', () => {
  const FUSED = 'com.microsoft.FusedGemm';
  const [alpha, beta, gamma] = [{ activation_alpha: 0.3 }, { activation_beta: 0.6 }, { activation_gamma: 1.5 }];

  test.each([
    ...['Relu', 'Sigmoid', 'Softplus', 'Softsign', 'Tanh'].map((name) => [name, {}]),
    ...['Relu', 'Elu', 'LeakyRelu', 'ThresholdedRelu'].map((name) => [name, alpha]),
    ...['HardSigmoid', 'ScaledTanh', 'ParametricSoftplus'].map((name) => [name, { ...alpha, ...beta }]),
    ['Selu', { ...alpha, ...gamma }],
  ])('with %s and %j', async (activation, parameters) => {
    const attributes = { activation, ...parameters };
    const inputs = [random.tensor([5, 7]), random.tensor([9, 7]), random.tensor([9])];
    await checkOp(FUSED, inputs, { ...attributes, transB: 1 }, { constants: [1, 2] });
    const scaled = { ...attributes, transA: 1, alpha: 0.5, beta: -1.5 };
    await checkOp(FUSED, [random.tensor([7, 5]), random.tensor([7, 9]), random.tensor([5, 1])], scaled);
  });

  test('runs as one product', async () => {
    const inputs = [random.tensor([5, 7]), random.tensor([7, 9])];
    const { bytes } = operatorModel(FUSED, inputs, { activation: 'Relu' }, { constants: [1] });
    expect(await plannedOps(bytes)).toEqual(['weft.MatMul']);
  });

  test('refuses another operator as its activation', () => {
    const { bytes } = operatorModel(FUSED, [random.tensor([2, 2]), random.tensor([2, 2])], { activation: 'Shape' });
    return expectRefusal(bytes, 'unsupported', /activation "Shape"/);
  });
});

describe('QAttention', () => {
  const QUANTIZED = 'com.microsoft.QAttention';
  const [batch, tokens, hidden, heads] = [2, 5, 12, 3];
  const int32 = (values, shape) => tensorOf(values, shape, 'int32');

  function operands({ dtype = 'int8', perColumn = false, zeros = true, mask = null, past = null }) {
    const columns = perColumn ? [3 * hidden] : [];
    const range = dtype === 'int8' ? { min: -64, max: 63 } : { min: 0, max: 127 };
    return [
      random.tensor([batch, tokens, 10], 'uint8'),
      random.tensor([10, 3 * hidden], dtype, range),
      random.tensor([3 * hidden]),
      tensorOf([0.01], []),
      random.tensor(columns, 'float32', { min: 0.002, max: 0.006 }),
      mask,
      zeros ? tensorOf([120], [], 'uint8') : null,
      zeros ? random.tensor(columns, dtype, range) : null,
      past && random.tensor([2, batch, heads, past, hidden / heads]),
    ];
  }
  const binary = (shape) => random.tensor(shape, 'int32', { min: 0, max: 1 });

  test.each([
    ['no zero points', { zeros: false }, {}],
    ['uint8 weights by column', { dtype: 'uint8', perColumn: true }, {}],
    ['int8 weights by column, and a scale', { perColumn: true }, { scale: 0.3 }],
    ['lengths', { mask: int32([3, 5]) }, {}],
    ['ends and starts', { mask: int32([4, 5, 1, 2]) }, {}],
    ['a mask of keys', { mask: binary([batch, tokens]) }, { mask_filter_value: float(-2) }],
    ['a mask of pairs', { mask: binary([batch, tokens, tokens]) }, { mask_filter_value: float(-3) }],
    ['causal', {}, { unidirectional: 1 }],
    ['a past', { past: 3, mask: int32([8, 6]) }, { unidirectional: 1 }],
  ])('%s', async (_, options, more) => {
    const [inputs, attributes] = [operands(options), { num_heads: heads, ...more }];
    await checkOp(QUANTIZED, inputs, attributes, { outputs: 2 });
    await checkOp(QUANTIZED, inputs, attributes, { outputs: options.past ? 2 : 1, constants: [1, 2, 4, 7] });
  });

  test('is saved as a model that onnxruntime runs', async () => {
    const inputs = operands({ past: 3, mask: int32([8, 6]) });
    const attributes = { num_heads: heads, unidirectional: 1 };
    const { bytes, feeds } = operatorModel(QUANTIZED, inputs, attributes, { outputs: 2, constants: [1, 2, 4, 7] });
    expectClose(await checkModel(await convert(bytes, 'onnx'), feeds), await runNative(bytes, feeds));
  });

  test.each(['do_rotary', 'past_present_share_buffer'])('refuses %s', (name) => {
    const { bytes } = operatorModel(QUANTIZED, operands({}), { num_heads: heads, [name]: 1 });
    return expectRefusal(bytes, 'unsupported', new RegExp(name));
  });
});

test.each([
  [{}, [2, 3, 4], [4, 5]],
  [{ transA: 1, alpha: float(0.5) }, [2, 4, 3], [2, 4, 5]],
  [{ transB: 1 }, [3, 4], [2, 5, 4]],
  [{ transBatchA: 1, transBatchB: 1, transB: 1 }, [3, 2, 4], [5, 2, 4]],
])('FusedMatMul with %j', (attributes, a, b) =>
  checkOp('com.microsoft.FusedMatMul', [random.tensor(a), random.tensor(b)], attributes),
);

test.each([[[2]], [[2, 12]]])(
  'DynamicQuantizeLSTM with scales %j is an LSTM on the dequantised weights',
  async (scaleShape) => {
    const quantised = (inputs) => {
      const levels = random.tensor([2, inputs, 12], 'int8', { min: -100, max: 100 });
      const scale = random.tensor(scaleShape, 'float32', { min: 0.002, max: 0.01 });
      const zero = random.tensor(scaleShape, 'int8', { min: -5, max: 5 });
      const data = Float32Array.from(levels.data, (_, i) => {
        const [direction, column, row] = [Math.floor(i / inputs / 12), Math.floor(i / inputs) % 12, i % inputs];
        const at = scaleShape.length === 1 ? direction : direction * 12 + column;
        return (levels.data[(direction * inputs + row) * 12 + column] - zero.data[at]) * scale.data[at];
      });
      return { levels, scale, zero, real: { dtype: 'float32', shape: [2, 12, inputs], data } };
    };
    const [w, r] = [quantised(5), quantised(3)];
    const inputs = { x: random.tensor([4, 2, 5]) };
    const lstm = (op, names, initializers) =>
      model({
        nodes: [node(op, names, ['y'], { hidden_size: 3, direction: 'bidirectional' })],
        inputs,
        initializers,
        outputs: { y: { dtype: 'float32', shape: [4, 2, 2, 3] } },
      });
    const names = ['x', 'w', 'r', '', '', '', '', '', 'ws', 'wz', 'rs', 'rz'];
    const weights = { w: w.levels, r: r.levels, ws: w.scale, wz: w.zero, rs: r.scale, rz: r.zero };
    const actual = await runWeft(lstm('com.microsoft.DynamicQuantizeLSTM', names, weights), inputs);
    const expected = await runNative(lstm('LSTM', ['x', 'w', 'r'], { w: w.real, r: r.real }), inputs);
    expectClose(actual.y, expected.y, { rtol: 1e-4, atol: 1e-5 });
  },
);
