// Gradients of functions whose signatures leave sizes open, on sizes that turn out to be empty or wrong.
import { apply, init, ops, scope, trace } from 'weftnn/ops';
import { grad, valueAndGrad, vjp } from 'weftnn/train';
import { read, sum } from '../eager/support.js';
import { elementCount, tensorOf } from '../support/dtypes.js';
import { rng } from '../support/random.js';
import { FAMILIES } from './cases/index.js';

beforeAll(() => init({ threads: 1 }));

const random = rng(11);
const open = ({ dtype, shape }, i) => ({ dtype, shape: shape.map((_, axis) => `size${i}_${axis}`) });
const filled = (shape, value) => tensorOf(new Float32Array(elementCount(shape)).fill(value), shape);

function runs(action) {
  try {
    scope(() => void action());
    return true;
  } catch (error) {
    if (error.code !== 'operator-failed' && error.code !== 'invalid-input') throw error;
    return false;
  }
}

/** A case of rules.test.js as the sum of its first output, a function of the inputs that get a gradient. */
function asFunction([op, specs, attributes = {}, { outputs = 1, known = [] } = {}]) {
  const inputs = specs.map((given) => {
    if (given === null || given.dtype) return { tensor: given };
    const { shape, values, fixed, min = -1, max = 1 } = Array.isArray(given) ? { shape: given } : given;
    return { tensor: values ? tensorOf(values, shape) : random.tensor(shape, 'float32', { min, max }), varies: !fixed };
  });
  const point = inputs.filter(({ varies }) => varies).map(({ tensor }) => tensor);
  const loss = (variables) => {
    const rest = [...variables];
    const operands = inputs.map(({ tensor, varies }) => (varies ? rest.shift() : tensor));
    return sum(ops.cast(apply(op, operands, { ...attributes, outputs })[0], { to: 'float32' }));
  };
  const signature = [point.map((x, i) => (known.includes(i) ? { dtype: x.dtype, shape: x.shape } : open(x, i)))];
  return { loss, point, signature };
}

/** The point with one size of one input changed, in every way. */
const resized = (point) =>
  point.flatMap(({ shape }, i) =>
    shape.flatMap((size, axis) => [1, size + 1].map((other) => point.with(i, filled(shape.with(axis, other), 0.5)))),
  );

describe('a gradient refuses the sizes that its operator refuses', () => {
  // For each operator, the case with the most inputs.
  const byLength = Object.values(FAMILIES)
    .flat()
    .toSorted((a, b) => a[1].filter(Array.isArray).length - b[1].filter(Array.isArray).length);
  const cases = [...new Map(byLength.map((each) => [each[0], each])).values()];
  const WITH_FIXED_SIZES = /LSTM|Attention|Norm|Conv|MatMul|Gemm|Gelu|Rotary/;

  test.each(cases.filter(([op, specs]) => WITH_FIXED_SIZES.test(op) && specs.filter(Array.isArray).length > 1))(
    '%s',
    (...each) => {
      const { loss, point, signature } = asFunction(each);
      const refused = resized(point).filter((changed) => !runs(() => loss(changed)));
      expect(refused.length).toBeGreaterThan(0);
      const pulledBack = (variables) => vjp(loss, variables)[1](ops.identity(1));
      for (const differentiated of [grad(loss), valueAndGrad(loss), pulledBack]) {
        const traced = trace((variables) => differentiated(variables), { signature });
        expect(runs(() => traced(point))).toBe(true);
        const accepted = refused.filter((changed) => runs(() => traced(changed)));
        expect(accepted.map((changed) => changed.map(({ shape }) => shape))).toEqual([]);
        traced.dispose();
      }
    },
  );
});

test('the one scale of a quantised list has a gradient, although its size is open', () => {
  const loss = (scale) => sum(ops.dequantizeLinear(tensorOf([1, 2, 4], [3], 'int8'), scale));
  const gradient = trace((scale) => grad(loss)(scale), { signature: [{ dtype: 'float32', shape: ['n'] }] });
  expect(read(() => [gradient(filled([1], 0.5))])).toEqual([filled([1], 7)]);
});

describe('a window that turns out to have no positions, or no image, gives zeros', () => {
  const WINDOWS = [
    {},
    { strides: [2, 1] },
    { strides: [3, 3] },
    { pads: [1, 1, 1, 1] },
    { pads: [2, 2, 2, 2] },
    { pads: [2, 0, 2, 1], strides: [2, 2] },
    { pads: [1, 0, 0, 0], dilations: [2, 1] },
    { auto_pad: 'SAME_UPPER' },
    { auto_pad: 'SAME_LOWER', strides: [2, 2] },
  ].map((attributes) => ({ kernel_shape: [3, 3], ...attributes }));
  const SIZES = [0, 1, 2, 5].flatMap((height) => [0, 4].map((width) => [height, width]));

  test.each([
    ['Conv', {}, [2, 2, 3, 3]],
    ['Conv', { group: 2 }, [2, 1, 3, 3]],
    ['ConvTranspose', {}, [2, 2, 3, 3]],
    ['AveragePool', {}, null],
    ['AveragePool', { ceil_mode: 1, count_include_pad: 1 }, null],
    ['LpPool', {}, null],
    ['MaxPool', {}, null],
  ])('%s %j', (op, own, filters) => {
    const weights = filters ? [random.tensor(filters)] : [];
    let checked = 0;
    for (const attributes of WINDOWS) {
      const output = (inputs) => apply(op, inputs, { ...attributes, ...own })[0];
      const gradient = grad((inputs) => sum(output(inputs)));
      const image = { dtype: 'float32', shape: [1, 2, 'height', 'width'] };
      const signature = [[image, ...weights.map(({ dtype, shape }) => ({ dtype, shape }))]];
      const traced = trace((inputs) => gradient(inputs), { signature });
      for (const sizes of SIZES) {
        const inputs = [random.tensor([1, 2, ...sizes]), ...weights];
        if (!runs(() => output(inputs))) continue;
        if (!sizes.includes(0) && !scope(() => output(inputs).shape.includes(0))) continue;
        const zeros = inputs.map(({ shape }) => filled(shape, 0));
        const results = (f) => read(() => f(inputs)).map((each) => ({ ...each, data: each.data.map(Math.abs) }));
        const context = { attributes, sizes };
        expect({ context, open: results(traced), known: results(gradient) }).toEqual({
          context,
          open: zeros,
          known: zeros,
        });
        checked++;
      }
      traced.dispose();
    }
    expect(checked).toBeGreaterThan(WINDOWS.length);
  });
});
