// Checks the gradients of one operator against finite differences of the operator itself.
import { apply, ops, trace } from 'weftnn/ops';
import { grad, valueAndGrad } from 'weftnn/train';
import { read } from '../eager/support.js';
import { expectClose, scaleOf } from '../support/compare.js';
import { elementCount, tensorOf, valuesOf } from '../support/dtypes.js';
import { rng } from '../support/random.js';

// The step, and the error allowed as a share of the largest gradient, or of 1 if that is more.
const DOUBLE = { dtype: 'float64', step: 1e-6, tolerance: 1e-6 };
const SINGLE = { dtype: 'float32', step: 1e-2, tolerance: 2e-3 };
// For a gradient in a narrower type, against the one that was checked.
const NARROWER = { float32: 1e-4, float16: 2e-2 };

const convert = (tensor, dtype) => tensorOf(valuesOf(tensor), tensor.shape, dtype);
const isFloat = ({ dtype }) => dtype.startsWith('float');
const toDouble = (x) => ops.cast(x, { to: 'float64' });
const total = (terms) => ops.sum(...terms.map((term) => ops.reduceSum(term, { keepdims: 0 })));

function expectNear(context, actual, expected, tolerance) {
  const atol = tolerance * Math.max(1, ...expected.map(scaleOf));
  const doubles = (list) => ({ [context]: list.map((tensor) => convert(tensor, 'float64')) });
  expectClose(doubles(actual), doubles(expected), { rtol: 0, atol });
}

/** The central difference of a list of numbers that `f` gives, as the tensors move along `directions`. */
function difference(f, tensors, directions, step) {
  const [after, before] = [step, -step].map((distance) =>
    f(tensors.map((x, i) => ({ ...x, data: x.data.map((value, k) => value + distance * directions[i].data[k]) }))),
  );
  return after.map((value, i) => (value - before[i]) / (2 * step));
}

class Case {
  constructor([op, specs, attributes = {}, options = {}], dtype, random) {
    Object.assign(this, { op, attributes, options });
    this.inputs = specs.map((given) => {
      if (given === null || given.dtype) return { tensor: given };
      const { shape, values, fixed, min = -1, max = 1 } = Array.isArray(given) ? { shape: given } : given;
      const tensor = values ? tensorOf(values, shape, dtype) : random.tensor(shape, dtype, { min, max });
      return { tensor, typed: true, varies: !fixed };
    });
    this.variables = this.inputs.filter(({ varies }) => varies).map(({ tensor }) => tensor);
    this.weights = read(() => this.outputs(this.variables)).map(({ shape }) => random.tensor(shape, 'float64'));
  }

  /** The float outputs that get a gradient. */
  outputs(variables) {
    const rest = [...variables];
    const inputs = this.inputs.map(({ tensor, typed, varies }) => {
      if (varies) return rest.shift();
      return typed ? convert(tensor, variables[0].dtype) : tensor;
    });
    const { outputs = 1, used } = this.options;
    return apply(this.op, inputs, { ...this.attributes, outputs }).filter((y, i) => used?.includes(i) ?? isFloat(y));
  }

  loss = (variables) => total(this.outputs(variables).map((y, i) => ops.mul(toDouble(y), this.weights[i])));

  /** Its gradient by the outputs varies, so second derivatives pass through all that a rule emits. */
  curvedLoss = (variables) =>
    total(this.outputs(variables).map((y, i) => ops.sin(ops.add(toDouble(y), this.weights[i]))));
}

function numericGradients({ loss, variables }, step) {
  const value = (moved) => read(() => [loss(moved)])[0].data;
  const zeros = variables.map(({ data }) => ({ data: new Float64Array(data.length) }));
  return variables.map(({ shape }, i) => {
    const slopes = Array.from({ length: elementCount(shape) }, (_, k) => {
      zeros[i].data.fill(0)[k] = 1;
      return difference(value, variables, zeros, step)[0];
    });
    zeros[i].data.fill(0);
    return tensorOf(slopes, shape, 'float64');
  });
}

function checkSecondDerivatives({ curvedLoss, variables, attributes }, { dtype, step, tolerance }, random) {
  const directions = variables.map(({ shape }) => random.tensor(shape, dtype));
  const slopes = trace((point) => grad(curvedLoss)(point));
  const along = (point) => total(slopes(point).map((slope, i) => ops.mul(slope, directions[i])));
  const actual = read(() => grad(along)(variables));
  // Only a function's first call draws the same mask as an eager one.
  const flat = (point) =>
    read(() => (attributes.seed ? grad(curvedLoss) : slopes)(point)).flatMap(({ data }) => [...data]);
  const changes = difference(flat, variables, directions, step);
  const expected = variables.map(({ shape }) => tensorOf(changes.splice(0, elementCount(shape)), shape, 'float64'));
  slopes.dispose();
  expectNear('second derivatives', actual, expected, 10 * tolerance);
}

/**
 * Checks the value and the gradients. If `thorough`, also with symbolic sizes, for each input on its own, in the
 * narrower types, and the second derivatives. The case's options are:
 * - `outputs`: how many the node has; `used`: those that get a gradient, by default all floats.
 * - `single`: the operator has no float64.
 * - `corner`: the point has no second derivative.
 * - `half`: false if rounding to float16 would move the point past a corner.
 * - `known`: the inputs whose sizes must be known, counting only those that get a gradient.
 */
export function checkGradients(description, seed, thorough) {
  const { single, corner, half = true, known = [] } = description[3] ?? {};
  const precision = single ? SINGLE : DOUBLE;
  const random = rng(seed);
  const subject = new Case(description, precision.dtype, random);
  const { loss, variables } = subject;
  const [value] = read(() => [loss(variables)]);
  const expected = numericGradients(subject, precision.step);

  const check = (context, f, point, tolerance) => {
    const [result, ...gradients] = read(() => f(point).flat());
    expect(gradients.map(({ dtype }) => dtype)).toEqual(point.map(({ dtype }) => dtype));
    expectNear(`value, ${context}`, [result], [value], tolerance);
    expectNear(`gradients, ${context}`, gradients, expected, tolerance);
  };
  check('static sizes', valueAndGrad(loss), variables, precision.tolerance);
  if (!thorough) return;

  const symbols = variables.map(({ dtype, shape }, i) => ({
    dtype,
    shape: known.includes(i) ? shape : shape.map((_, axis) => `size${i}_${axis}`),
  }));
  const symbolic = trace((point) => valueAndGrad(loss)(point), { signature: [symbols] });
  check('symbolic sizes', symbolic, variables, precision.tolerance);
  symbolic.dispose();

  for (let i = 0; variables.length > 1 && i < variables.length; i++) {
    const alone = read(() => [grad((x) => loss(variables.with(i, x)))(variables[i])]);
    expectNear(`the gradient of variable ${i} alone`, alone, [expected[i]], precision.tolerance);
  }
  if (!corner) checkSecondDerivatives(subject, precision, random);
  for (const [dtype, tolerance] of Object.entries(NARROWER)) {
    if (dtype === precision.dtype || (dtype === 'float16' && !half)) continue;
    const point = variables.map((x) => convert(x, dtype));
    check(dtype, valueAndGrad(loss), point, tolerance);
  }
}
