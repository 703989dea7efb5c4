import { at, bools, fixed, forEach, int, ints, positive, within } from './inputs.js';

const wide = within(-4, 4, [3, 5]);
const CORNER = { corner: true };
// biome-ignore format: a table
const BROADCASTS = [[[2, 3], [2, 3]], [[2, 3], [3]], [[2, 1, 3], [4, 1]], [[], [2, 3]], [[2, 3], [1, 1]], [[0, 3], [3]]];

// biome-ignore format: a table
export const ELEMENTWISE = [
  ...forEach(
    'Neg Abs Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh Sigmoid Softplus Softsign Mish Swish Gelu Relu LeakyRelu Elu ' +
      'Selu Celu ThresholdedRelu Shrink HardSigmoid HardSwish Identity com.microsoft.Gelu com.microsoft.QuickGelu',
    (op) => [[op, [wide]]],
  ),
  ...forEach('Tan Asin Acos Atanh', (op) => [[op, [within(-0.8, 0.8, [7])]]]),
  ...forEach('Reciprocal Sqrt Log Acosh', (op) => [[op, [within(1.2, 3, [7])]]]),
  ...forEach('LeakyRelu Elu Celu Selu Swish ThresholdedRelu HardSigmoid', (op) => [
    [op, [wide], { alpha: 1.5 }],
    [op, [within(-2, 2, [9])], { alpha: -0.75 }],
  ]),
  ...forEach('Sigmoid Tanh Softplus Mish Swish Gelu Elu', (op) => [[op, [at([-200, -30, 1, 30, 200])]]]),
  ...forEach('Abs Elu Celu Softsign', (op) => [[op, [at([0, -1, 1])], {}, CORNER]]),
  ['Selu', [wide], { gamma: -0.5 }],
  ['HardSigmoid', [wide], { alpha: 0.25, beta: 0.125 }],
  ['Shrink', [wide], { lambd: 1.5, bias: 0.25 }],
  ['Gelu', [wide], { approximate: 'tanh' }],
  ['Gelu', [at([-200, 0, 200])], { approximate: 'tanh' }],
  ...forEach('com.microsoft.BiasGelu com.microsoft.FastGelu', (op) => [[op, [wide, [5]]]]),
  ['com.microsoft.FastGelu', [wide]],

  ...forEach('Add Sub Mul Max Min', (op) => BROADCASTS.map((shapes) => [op, shapes])),
  ...BROADCASTS.flatMap(([a, b]) => [
    ['Div', [a, positive(b)]],
    ['Pow', [positive(a), b]],
    ['Mod', [within(-5, 5, a), positive(b)], { fmod: 1 }, { half: false }],
  ]),
  ...forEach('Sum Mean Max Min', (op) => [[op, [[2, 3]]], [op, [[2, 3], [3], [2, 1]]]]),
  ...forEach('Max Min', (op) => [[op, [at([1, 2, 3]), at([1, 3, 2])], {}, CORNER]]),
  ...[0, 1, 2, 3].map((power) => ['Pow', [at([-1.5, 0, 2]), int(power)]]),
  ['Pow', [at([-1.5, 0, 2]), ints([2, 3, -2])]],
  ['Pow', [at([0, 0, -2]), fixed(at([0, 2, 3]))]],
  ['Pow', [fixed(at([0, 2])), positive([2])]],
  ['Pow', [positive([4]), fixed(at([-0.5], [1, 1]))]],
  ['PRelu', [[2, 3, 4], [3, 1]]],
  ['Where', [bools([1, 0, 1], [3, 1]), [3, 2], [2]]],
  ['Where', [bools([1, 0]), [], [3, 2]]],
  ['Clip', [wide]],
  ['Clip', [wide, at([-1], []), at([2], [1])]],
  ['Clip', [wide, null, at([1], [])]],
  ['Clip', [wide, at([1], [])]],
  ['Clip', [wide, at([1], []), at([-1], [])]],
  ['Cast', [wide], { to: 11 }],
  ['CastLike', [wide, [2]]],
  ['Dropout', [wide]],
  ['Dropout', [wide, fixed(at([0.25], [])), bools([0], [])]],
  ['Dropout', [wide, fixed(at([0.25], [])), bools([1], [])], { seed: 3 }, { outputs: 2 }],
  ['Dropout', [wide, null, bools([1], [])], { seed: 4 }],
  ...forEach('DequantizeLinear com.microsoft.DequantizeLinear', (op) => [
    [op, [ints([1, -2, 3, 4, 5, -6], [2, 3], 'int8'), [], int(1, 'int8')], {}, { single: true }],
    [op, [ints([1, -2, 3, 4, 5, -6], [2, 3], 'int8'), [2]], { axis: 0 }, { single: true }],
  ]),
];
