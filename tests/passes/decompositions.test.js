import { float, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { named, op, optimized } from './expressions.js';

const { Add, Clip, Div, Erf, Exp, HardSigmoid, Mul, Pow, Reciprocal, ReduceMax, ReduceMean, ReduceSum } = op;
const { Sigmoid, Sqrt, Sub, Tanh } = op;
const random = rng(1);
const x = 'x';
const inputs = { x: ['n', 5, 8], y: ['n', 5, 8] };
const scale = random.tensor([8]);
const bias = random.tensor([8]);

const erfGate = (of = x) => Add(Erf(Div(of, Math.SQRT2)), 1);
const tanhGate = (cube, factor = 0.044715) => Add(1, Tanh(Mul(Math.sqrt(2 / Math.PI), Add(x, Mul(cube, factor)))));
const relu6 = (high = 6) => Clip(Add(x, 3), 0, high);
const deviation = (of, axes = [-1]) => Sqrt(Add(ReduceMean(Pow(of, 2), axes), 1e-5));

function standardized(axes = [-1], varianceAxes = axes) {
  const centred = Sub(x, ReduceMean(x, axes));
  return Div(centred, deviation(centred, varianceAxes));
}

function tensorFlowNorm() {
  const mean = ReduceMean(x, [2]);
  const centred = Sub(x, mean);
  const gain = Mul(Reciprocal(Sqrt(Add(ReduceMean(Mul(centred, centred), [2]), 1e-3))), scale);
  return Add(Mul(x, gain), Sub(bias, Mul(mean, gain)));
}

function softmax(maxAxis, sumAxis) {
  const exponential = Exp(Sub(x, ReduceMax(x, [maxAxis])));
  return Div(exponential, ReduceSum(exponential, [sumAxis]));
}

const centre = () => Sub(x, ReduceMean(x, [-1]));

test.each([
  ['Gelu', 'halved last', Mul(Mul(x, erfGate()), 0.5)],
  ['Gelu', 'halved first', Mul(erfGate(), Mul(0.5, x))],
  ['Gelu', 'with a halved gate', Mul(x, Mul(0.5, Add(1, Erf(Mul(Math.SQRT1_2, x)))))],
  ['Gelu', 'with a constant of rank 1', Mul(Mul(x, erfGate()), tensorOf([0.5]))],
  ['Gelu', 'by tanh', Mul(Mul(x, 0.5), tanhGate(Pow(x, 3)))],
  ['Gelu', 'by tanh, with products', Mul(x, Mul(tanhGate(Mul(x, Mul(x, x))), 0.5))],
  [
    'Gelu',
    'by tanh, factored',
    Mul(Mul(0.5, x), Add(Tanh(Mul(Mul(x, 0.7978845608), Add(1, Mul(Mul(0.044715, x), x)))), 1)),
  ],
  ['LayerNormalization', 'whole', Add(Mul(standardized(), scale), bias)],
  ['LayerNormalization', 'commuted', Add(bias, Mul(scale, standardized([2], [-1])))],
  ['LayerNormalization', 'without parameters', standardized()],
  ['LayerNormalization', 'with only a bias', Add(standardized(), bias)],
  ['LayerNormalization', 'over two axes', Mul(standardized([2, 1]), random.tensor([1, 5, 8]))],
  ['LayerNormalization', 'over an axis of unknown size', standardized([0, 1, 2])],
  ['LayerNormalization', 'centred twice', Div(centre(), deviation(centre()))],
  ['LayerNormalization', 'as TensorFlow writes it', tensorFlowNorm()],
  ['RMSNormalization', 'as Llama has it', Mul(scale, Mul(x, Div(1, deviation(x))))],
  ['RMSNormalization', 'without a scale', Div(x, deviation(x))],
  ['Swish', 'plain', Mul(Sigmoid(x), x)],
  ['Swish', 'scaled', Mul(x, Sigmoid(Mul(1.702, x)))],
  ['HardSwish', 'by HardSigmoid', Mul(x, HardSigmoid(x, { alpha: float(1 / 6) }))],
  ['HardSwish', 'by Clip', Div(Mul(x, relu6()), 6)],
  ['HardSigmoid', 'by Clip', Div(relu6(), 6)],
  ['Softmax', 'on a middle axis', softmax(1, -2)],
])('finds %s, %s', async (fused, _, result) => {
  expect(await optimized(result, inputs)).toEqual([fused]);
});

const sharedGate = erfGate();
const sharedCentre = centre();

test.each([
  ['Gelu', 'another factor', Mul(Mul(x, erfGate()), 0.501)],
  ['Gelu', 'another input', Mul(Mul(x, erfGate('y')), 0.5)],
  ['Gelu', 'a constant that adds an axis', Mul(Mul(x, erfGate()), tensorOf([0.5], [1, 1, 1, 1]))],
  ['Gelu', 'an inner value that is an output', [Mul(Mul(x, sharedGate), 0.5), sharedGate]],
  ['Gelu', 'another cubic term', Mul(Mul(x, 0.5), tanhGate(Pow(x, 3), 0.0447))],
  ['LayerNormalization', 'a middle axis', standardized([1])],
  ['LayerNormalization', 'different axes', standardized([1], [2])],
  ['LayerNormalization', 'a shared difference', Add(Div(sharedCentre, deviation(sharedCentre)), Exp(sharedCentre))],
  ['RMSNormalization', 'the reciprocal', Div(deviation(x), x)],
  ['Swish', 'another gate', Mul(x, Sigmoid('y'))],
  ['HardSwish', 'the default slope', Mul(x, HardSigmoid(x))],
  ['HardSwish', 'another bound', Div(Mul(x, relu6(5)), 6)],
  ['Softmax', 'different axes', softmax(1, 2)],
])('finds no %s with %s', async (fused, _, result) => {
  expect(await optimized(result, inputs)).not.toContain(fused);
});

test('a scale that varies along other axes stays outside the normalisation', async () => {
  const plan = await optimized(Mul(standardized(), random.tensor([5, 1])), inputs);
  expect(plan).toEqual(['LayerNormalization', 'Mul']);
});

test('a reduction that drops its axis is no normalisation', async () => {
  const result = Div(x, Sqrt(Add(ReduceMean(Pow(x, 2), [-1], { keepdims: 0 }), 1e-5)));
  expect(await optimized(result, { x: [4, 4] })).not.toContain('RMSNormalization');
});

describe('a Gemm between reshapes', () => {
  const linear = (target, attributes = {}, addend = bias) =>
    op.Reshape(op.Gemm(op.Reshape(x, [-1, 8]), random.tensor([8, 8]), addend, attributes), target);

  test('needs none', async () => {
    expect(await optimized(linear(op.Shape(x)), inputs)).toEqual(expect.not.arrayContaining(['Reshape', 'Shape']));
  });

  test.each([
    ['other leading axes', linear([5, -1, 8])],
    ['a factor', linear(op.Shape(x), { beta: 0.5 })],
    ['a bias for each row', linear(op.Shape(x), {}, random.tensor([15, 8]))],
  ])('keeps them with %s', async (_, result) => {
    expect(await optimized(result, inputs)).toContain('Reshape');
  });
});

test('a kept inner value prevents a fusion', async () => {
  const result = Mul(Mul(x, named('gate', erfGate())), 0.5);
  expect(await optimized(result, inputs, { load: { keep: ['gate'] } })).not.toContain('Gelu');
});

test('finds Gelu with constants rounded to float16', async () => {
  expect(await optimized(Mul(Mul(x, erfGate()), 0.5), inputs, { dtype: 'float16', scale: 2e-3 })).toContain('Gelu');
});
