// Inputs with the structure of real data, which dense noise lacks, and a comparison with a bound for each element.

const { abs, floor } = Math;

/** Calls `change(value)` on a box that is random along `axes` and whole along the others. */
function inBox(random, { shape, data }, axes, change) {
  const ranges = shape.map((size, axis) => {
    if (!axes.includes(axis)) return [0, size];
    const length = random.int(Math.ceil(size / 3), Math.ceil((2 * size) / 3));
    const first = random.int(0, size - length);
    return [first, first + length];
  });
  for (let index = 0; index < data.length; index++) {
    let inside = true;
    for (let axis = shape.length - 1, rest = index; axis >= 0; rest = floor(rest / shape[axis--])) {
      const at = rest % shape[axis];
      inside &&= at >= ranges[axis][0] && at < ranges[axis][1];
    }
    if (inside) data[index] = change(data[index]);
  }
}

const scatter =
  (...values) =>
  (random, { data }) => {
    for (const value of values) data[random.int(0, data.length - 1)] = value;
  };

/** Each changes a tensor of noise in place. `axes` are those of its positions, as against its channels. */
export const STRUCTURES = {
  noise: () => {},
  'a patch of zeros': (random, x, axes) => inBox(random, x, axes, () => 0),
  'a quiet patch': (random, x, axes) => inBox(random, x, axes, (value) => value * 1e-6),
  'a patch of -9999': (random, x, axes) => inBox(random, x, axes, () => -9999),
  'a mask': (random, x, axes) => {
    x.data.fill(1);
    inBox(random, x, axes, () => 0);
  },
  'few values': (random, { data }) => data.set(data.map((value) => (random.float() < 0.03 ? value : 0))),
  'a wide range': (random, { data }) => data.set(data.map((value) => value * 10 ** random.float(-6, 6))),
  'features in two units': (_, { data }) => data.set(data.map((value, index) => (index % 2 ? value : value * 1e5))),
  'a loud first channel over sparse ones': (random, { shape, data }) => {
    const plane = data.length / shape[0] / shape[1];
    data.set(data.map((value, index) => (index < plane ? 255 : random.float() < 0.003 ? value : 0)));
  },
  NaN: scatter(Number.NaN),
  infinity: scatter(Infinity),
  'minus infinity': scatter(-Infinity),
  '1e20': scatter(1e20),
  'outliers of three sizes': scatter(1e4, -1e10, 1e18),
};

export function structured(random, structure, shape, axes) {
  const tensor = random.tensor(shape);
  STRUCTURES[structure](random, tensor, axes);
  return tensor;
}

/** Each element is the same NaN or infinity as expected, or within `tolerance` times its own element of `magnitudes`. */
export function expectWithin(actual, expected, magnitudes, tolerance) {
  expect(actual.shape).toEqual(expected.shape);
  expect(magnitudes.shape).toEqual(expected.shape);
  const wrong = [];
  expected.data.forEach((value, index) => {
    const [got, bound] = [actual.data[index], tolerance * magnitudes.data[index]];
    const isRight =
      Object.is(got, value) || (Number.isFinite(got) && Number.isFinite(value) && abs(got - value) <= bound);
    if (!isRight) wrong.push({ index, got, expected: value, bound });
  });
  expect({ count: wrong.length, first: wrong.slice(0, 3) }).toEqual({ count: 0, first: [] });
}
