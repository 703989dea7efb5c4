import { expectClose } from '../support/compare.js';
import { tensorOf, valuesOf } from '../support/dtypes.js';
import { float, operatorModel } from '../support/onnx.js';
import { checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(11);

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return (await runWeft(bytes, feeds)).y0;
}

const list = (values, dtype) => tensorOf(values, [values.length], dtype);
const results = async (...args) => Array.from(valuesOf(await run(...args)));
const ramp = (low, high, count) => Array.from({ length: count }, (_, i) => low + ((high - low) * i) / (count - 1));
const MIN = -(2n ** 63n);
const MAX = 2n ** 63n - 1n;

describe('broadcasting', () => {
  function randomShapes(count) {
    const shape = Array.from({ length: random.int(0, 5) }, () => random.pick([1, 2, 3, 5]));
    if (shape.length > 0) shape[random.int(0, shape.length - 1)] = random.pick([0, 1, 17, 37, 67, 131]);
    return Array.from({ length: count }, () =>
      shape.map((size) => (random.int(0, 2) === 0 ? 1 : size)).slice(random.int(0, 1)),
    );
  }

  test.each([
    ['Sub', 'float32'],
    ['Less', 'float32'],
    ['Sub', 'int64'],
    ['Xor', 'bool'],
  ])('%s of %s at random shapes', async (op, dtype) => {
    for (let i = 0; i < 25; i++)
      await checkOp(
        op,
        randomShapes(2).map((shape) => random.tensor(shape, dtype)),
      );
  });

  test.each(['float32', 'uint8', 'int64', 'float16', 'string'])('Where of %s at random shapes', async (dtype) => {
    for (let i = 0; i < 12; i++) {
      const [condition, ...shapes] = randomShapes(3);
      const inputs = [random.tensor(condition, 'bool'), ...shapes.map((shape) => random.tensor(shape, dtype))];
      if (dtype !== 'string' || inputs.every(({ data }) => data.length > 0)) await checkOp('Where', inputs);
    }
  });

  test.each([
    [
      [3, 9001],
      [3, 1],
    ],
    [[7001, 3], [3]],
    [
      [7001, 4],
      [7001, 1],
    ],
    [
      [2, 301, 100],
      [2, 1, 100],
    ],
    [
      [40, 1, 50, 1],
      [30, 1, 2],
    ],
    [[50001], []],
  ])('%j by %j, which is split among threads', (a, b) => checkOp('Div', [random.tensor(a), random.tensor(b)]));

  test.each(['Sum', 'Mean', 'Min', 'Max'])('%s of inputs that grow', (op) =>
    checkOp(
      op,
      [[5], [1], [3, 1], [2, 1, 1]].map((shape) => random.tensor(shape)),
    ),
  );

  test('shapes that do not broadcast are named', () =>
    expect(run('Add', [random.tensor([2, 3]), random.tensor([4])])).rejects.toThrow(/\[2, 3\].*\[4\]/));
});

describe('binary operators', () => {
  const COMPARISONS = ['Equal', 'Less', 'LessOrEqual', 'Greater', 'GreaterOrEqual'];

  test.each(['float32', 'float64', 'float16', 'int32', 'int64', 'uint32', 'uint64'])('on %s', async (dtype) => {
    const b = list(ramp(1, 37, 37), dtype);
    const a = random.tensor([3, 37], dtype, { min: dtype.startsWith('u') ? 0 : -40, max: 40 });
    for (const op of ['Add', 'Sub', 'Mul', 'Div', 'Min', 'Max', ...COMPARISONS]) await checkOp(op, [a, b]);
    await checkOp('Mod', [a, b], { fmod: dtype.startsWith('float') ? 1 : 0 });
  });

  test.each([
    ['Add', 'int64', [2n ** 53n, MAX], [1n, 1n], [2n ** 53n + 1n, MIN]],
    ['Mul', 'int8', [100, -128], [2, -1], [-56, -128]],
    ['Div', 'int64', [MIN, -7n], [-1n, 2n], [MIN, -3n]],
    ['Div', 'int32', [-(2 ** 31)], [-1], [-(2 ** 31)]],
    ['Div', 'uint64', [2n ** 64n - 1n], [2n], [MAX]],
    ['Mod', 'int64', [MIN, -7n, 7n], [-1n, 2n, -2n], [0n, 1n, -1n]],
    ['Pow', 'int64', [3n, -1n, 2n], [39n, -3n, -1n], [3n ** 39n, -1n, 0n]],
    ['Pow', 'float32', [2, -2, 10], [10, 3, 5], [1024, -8, 100000]],
    ['Max', 'uint64', [2n ** 63n], [1n], [2n ** 63n]],
    ['Max', 'float32', [NaN, 1, 2, 3, 4], [1, NaN, 5, 1, NaN], [NaN, NaN, 5, 3, NaN]],
    ['Min', 'float64', [NaN, 1], [1, NaN], [NaN, NaN]],
    ['PRelu', 'int32', [-3, 3], [2, 2], [-6, 3]],
    ['Equal', 'int64', [2n ** 53n + 1n], [2n ** 53n], [0]],
    ['Equal', 'string', ['a', '', 'ab'], ['a', '', 'a'], [1, 1, 0]],
  ])('%s at the edges of %s', async (op, dtype, a, b, expected) => {
    expect(await results(op, [list(a, dtype), list(b, dtype)])).toEqual(expected);
  });

  test('a shift by the width or more gives zero', async () => {
    const inputs = [list([255, 255, 255], 'uint8'), list([1, 8, 64], 'uint8')];
    expect(await results('BitShift', inputs, { direction: 'LEFT' })).toEqual([254, 0, 0]);
    expect(await results('BitShift', inputs, { direction: 'RIGHT' })).toEqual([127, 0, 0]);
  });

  test.each(['Div', 'Mod'])('integer %s by zero is an error', (op) =>
    expect(run(op, [list([1, 2], 'int32'), list([1, 0], 'int32')])).rejects.toThrow(/division by zero/),
  );

  test.each([2, 3, 1, 0.5, -1, -0.5, 0, 2.5])('Pow with the exponent %d', (exponent) =>
    checkOp('Pow', [random.tensor([3, 13], 'float32', { min: -1, max: 4 }), tensorOf([exponent], [1, 1, 1])]),
  );

  test.each(['float32', 'float64', 'int8', 'int64'])('Clip of %s', async (dtype) => {
    const x = random.tensor([41], dtype, { min: -9, max: 9 });
    const [low, high] = [-2, 3].map((bound) => tensorOf([bound], [], dtype));
    for (const bounds of [[low, high], [high, low], [low], [null, high], []]) await checkOp('Clip', [x, ...bounds]);
  });
});

describe('unary operators', () => {
  const { abs, exp, expm1, log1p, max, tanh } = Math;
  const sigmoid = (x) => 1 / (1 + exp(-x));
  const softplus = (x) => max(x, 0) + log1p(exp(-abs(x)));
  const FUNCTIONS = {
    ...Object.fromEntries(
      'Abs Floor Ceil Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Sign'
        .split(' ')
        .map((op) => [op, Math[op.toLowerCase()]]),
    ),
    Reciprocal: (x) => 1 / x,
    Sigmoid: sigmoid,
    Softplus: softplus,
    Softsign: (x) => x / (1 + abs(x)),
    Mish: (x) => x * tanh(softplus(x)),
    Swish: (x) => x * sigmoid(x),
    Elu: (x) => (x < 0 ? expm1(x) : x),
    Celu: (x) => (x < 0 ? expm1(x) : x),
    Relu: (x) => max(x, 0),
  };
  const magnitudes = [1e-42, 1e-20, 1e-4, 1, 88.5, 89, 103, 200, 16000, 1e6, 3e38, Infinity];
  const points = [...ramp(-12, 12, 1001), ...magnitudes.flatMap((x) => [x, -x]), 0, NaN].map(Math.fround);

  test.each(Object.keys(FUNCTIONS))('%s is within a few ulp, to the ends of the range', async (op) => {
    for (const [dtype, rtol] of [
      ['float32', 6e-7],
      ['float64', 1e-13],
    ]) {
      const actual = await run(op, [list(points, dtype)], {}, { opset: 24 });
      const atol = op === 'Sin' || op === 'Cos' ? rtol / 1000 : 1e-35;
      expectClose(
        actual,
        list(
          points.map((x) => FUNCTIONS[op](x)),
          dtype,
        ),
        { rtol, atol },
      );
    }
  });

  test.each([
    ['Erf', {}],
    ['Gelu', {}],
    ['Gelu', { approximate: 'tanh' }],
    ['com.microsoft.Gelu', {}],
    ['com.microsoft.FastGelu', {}],
    ['com.microsoft.QuickGelu', { alpha: 1.5 }],
    ['Round', {}],
    ['Selu', { alpha: 1.5, gamma: float(2) }],
    ['Celu', { alpha: 0.5 }],
    ['LeakyRelu', { alpha: 1.5 }],
    ['HardSigmoid', { alpha: 0.3, beta: 0.4 }],
    ['HardSwish', {}],
    ['ThresholdedRelu', { alpha: 0.5 }],
    ['Shrink', { lambd: 1.5, bias: 0.5 }],
  ])('%s %j', async (op, attrs) => {
    const values = ramp(-12.5, 12.5, 1001).map(Math.fround);
    const tolerances = { rtol: 1e-6, atol: 1e-6 };
    const [single] = await checkOp(op, [list(values)], attrs, tolerances);
    const double = await run(op, [list(values, 'float64')], attrs);
    expectClose(single, list(Array.from(double.data)), { rtol: 6e-7, atol: 2e-7 });
  });

  test.each(['BiasGelu', 'FastGelu'])('%s with a bias', (op) =>
    checkOp(`com.microsoft.${op}`, [random.tensor([2, 70, 13]), random.tensor([13])]),
  );

  test('Sigmoid is never outside [0, 1]', async () => {
    const values = await results('Sigmoid', [list(ramp(-30, 30, 6001))]);
    expect(values.filter((y) => !(y >= 0 && y <= 1))).toEqual([]);
  });

  test.each([
    ['Abs', 'int64', [-MAX, MIN], [MAX, MIN]],
    ['Abs', 'uint64', [2n ** 63n + 1n], [2n ** 63n + 1n]],
    ['Neg', 'int8', [-128, 5], [-128, -5]],
    ['Sign', 'int32', [-7, 0, 7], [-1, 0, 1]],
    ['Relu', 'int64', [MIN, MAX], [0n, MAX]],
    ['BitwiseNot', 'uint16', [0, 1], [65535, 65534]],
    ['Shrink', 'int32', [-2, 0, 2], [-2, 0, 2]],
    ['IsNaN', 'float16', [NaN, Infinity, 0], [1, 0, 0]],
    ['IsInf', 'float64', [NaN, -Infinity, 1e300], [0, 1, 0]],
  ])('%s of %s', async (op, dtype, x, expected) => {
    expect(await results(op, [list(x, dtype)])).toEqual(expected);
  });
});

describe('Cast', () => {
  const NUMBERS = { float32: 1, uint8: 2, int8: 3, int16: 5, int32: 6, int64: 7, bool: 9, float16: 10, float64: 11 };
  const STRING = 8;

  test.each(Object.keys(NUMBERS))('from %s', async (from) => {
    const x = random.tensor([39], from, from === 'bool' ? {} : { min: 0, max: 100 });
    for (const to of Object.values(NUMBERS)) await checkOp('Cast', [x], { to }, { rtol: 0, atol: 0 });
  });

  test('every float16 to float32, and every point between two back', async () => {
    const halves = { dtype: 'float16', shape: [65536], data: Uint16Array.from({ length: 65536 }, (_, i) => i) };
    const exactly = { rtol: 0, atol: 0 };
    const [{ data }] = await checkOp('Cast', [halves], { to: NUMBERS.float32 }, exactly);
    const ties = Array.from(data, (x, i) => (x + (data[i + 1] ?? 0)) / 2);
    await checkOp('Cast', [list([...ties, 65519, 65520, 1e9, -Infinity, 1e-40])], { to: NUMBERS.float16 }, exactly);
  });

  test.each([
    ['float32', [0.5, -Infinity, NaN, 1e10], ['0.5', '-INF', 'NaN', '1e+10']],
    ['float64', [0.1, 0.1 + 0.2], ['0.1', '0.30000000000000004']],
    ['int64', [MIN, MAX], [String(MIN), String(MAX)]],
  ])('%s to strings and back', async (dtype, numbers, strings) => {
    expect(await results('Cast', [list(numbers, dtype)], { to: STRING })).toEqual(strings);
    expect(await results('Cast', [list(strings, 'string')], { to: NUMBERS[dtype] })).toEqual(numbers);
  });

  test('text that is no number is an error', () =>
    expect(run('Cast', [list(['12 cats'], 'string')], { to: 1 })).rejects.toThrow(/"12 cats"/));

  test('BitCast keeps the bits of narrow types, and refuses another width', async () => {
    const UINT4 = 21;
    expect(await results('BitCast', [list([-1, 7, -8], 'int4')], { to: UINT4 }, { opset: 26 })).toEqual([15, 7, 8]);
    await expect(run('BitCast', [list([1])], { to: NUMBERS.int64 }, { opset: 26 })).rejects.toThrow(/32 bits/);
  });
});
