// Random graphs, rich in what the passes look for.
import { rng } from '../support/random.js';
import { build, named, op, outer, subgraph } from './expressions.js';

const product = (shape) => shape.reduce((a, b) => a * b, 1);
const axesOf = (shape) => shape.map((_, axis) => axis);

/** Each step takes `{ value, shape }` and returns another, or nothing if it does not apply. */
function stepsFor(random, pool) {
  const sameShape = (shape) => random.pick(pool.filter((other) => `${other.shape}` === `${shape}`)).value;
  const unary = (make) => (a) => ({ value: make(a.value, a.shape), shape: a.shape });
  const constant = (shape) =>
    random.pick([0, 0.5, 1, random.tensor(shape.map((dim) => random.pick([1, dim])).slice(random.int(0, 2)))]);
  const swapped = (make, a, b) => (random.bool() ? make(a, b) : make(b, a));
  const arithmetic = () => random.pick([op.Add, op.Sub, op.Mul]);

  /** A size, written as a number or read from any value that has it. */
  function size(dim) {
    const source = random.pick(pool);
    const axis = source.shape.indexOf(dim);
    return axis < 0 || random.int(0, 3) === 0 ? [dim] : op.Gather(op.Shape(source.value), [axis]);
  }

  function reshape({ value, shape }) {
    const forms = [shape, random.shuffle(shape), [shape[0], product(shape.slice(1))], [1, ...shape].slice(0, 5)];
    const next = random.pick(forms.filter((form) => product(form) === product(shape)));
    const free = random.int(0, next.length + 1);
    const dims = next.map((dim, i) => (i === free ? [-1] : dim === shape[i] && random.bool() ? [0] : size(dim)));
    return { value: op.Reshape(value, op.Concat(...dims, { axis: 0 })), shape: next };
  }

  function transpose({ value, shape }) {
    const perm = random.shuffle(axesOf(shape));
    return { value: op.Transpose(value, { perm }), shape: perm.map((axis) => shape[axis]) };
  }

  function slice({ value, shape }) {
    const axis = random.pick(axesOf(shape));
    const start = random.int(0, Math.min(1, shape[axis] - 1));
    const end = random.pick([size(shape[axis]), [2 ** 31]]);
    return { value: op.Slice(value, [start], end, [axis]), shape: shape.with(axis, shape[axis] - start) };
  }

  function expand({ value, shape }) {
    const next = shape.map((dim) => (dim === 1 ? random.int(1, 3) : dim));
    return { value: op.Expand(value, op.Concat(...next.map(size), { axis: 0 })), shape: next };
  }

  function matMul({ value, shape }) {
    const columns = random.int(1, 5);
    return { value: op.MatMul(value, random.tensor([shape.at(-1), columns])), shape: shape.with(-1, columns) };
  }

  function conv({ value, shape }) {
    if (shape.length !== 3 && shape.length !== 4) return undefined;
    const channels = random.int(1, 5);
    const kernel = shape.slice(2).map(() => 3);
    const pads = [0, 0, ...kernel.map(() => 1)];
    const padded = op.Pad(value, [...pads, ...pads], random.pick([null, 0, 1]));
    return { value: op.Conv(padded, random.tensor([channels, shape[1], ...kernel])), shape: shape.with(1, channels) };
  }

  function normalize(value, shape) {
    const axes = [random.pick([-1, -1, random.pick(axesOf(shape))])];
    const centred = random.bool() ? op.Sub(value, op.ReduceMean(value, axes)) : value;
    pool.push({ value: centred, shape });
    return op.Div(centred, op.Sqrt(op.Add(op.ReduceMean(op.Pow(centred, 2), axes), 0.5)));
  }

  function branch(value, shape) {
    const source = random.pick(pool);
    const condition = op.Equal(op.Gather(op.Shape(source.value), -1n), BigInt(random.int(2, 4)));
    const then_branch = subgraph(op.Add(op.Identity(outer(value)), outer(sameShape(shape))));
    return op.If(condition, { then_branch, else_branch: subgraph(op.Mul(outer(value), 1)) });
  }

  return [
    ...[reshape, reshape, transpose, transpose, slice, expand, matMul, conv, unary(normalize), unary(branch)],
    unary((value) => random.pick([op.Identity, op.Relu, op.Tanh, op.Neg, op.Dropout])(value)),
    unary((value) => op.Cast(op.Cast(value, { to: random.pick([1, 11]) }), { to: 1 })),
    unary((value, shape) => swapped(arithmetic(), value, constant(shape))),
    unary((value, shape) => swapped(arithmetic(), value, constant(shape))),
    unary((value, shape) => arithmetic()(value, sameShape(shape))),
    unary((value, shape) => swapped(op.Mul, value, op.Sigmoid(sameShape(shape)))),
    unary((value) => op.Mul(swapped(op.Mul, value, op.Add(op.Erf(op.Div(value, Math.SQRT2)), 1)), 0.5)),
  ];
}

export function randomModel(seed) {
  const random = rng(seed);
  const pool = [];
  const inputs = {};
  const feeds = {};
  for (const name of ['a', 'b']) {
    const shape = Array.from({ length: random.int(2, 4) }, () => random.int(1, 4));
    pool.push({ value: name, shape });
    inputs[name] = shape.map((dim, axis) => (random.bool() ? dim : `${name}${axis}`));
    feeds[name] = random.tensor(shape);
  }
  const steps = stepsFor(random, pool);
  while (pool.length < 20) {
    const next = random.pick(steps)(random.int(0, 3) > 0 ? pool.at(-1) : random.pick(pool));
    if (next) pool.push(next);
  }
  const inner = () => random.pick(pool.filter(({ value }) => typeof value !== 'string')).value;
  const keep = random.bool() ? ['kept'] : [];
  const results = new Set([pool.at(-1).value, inner(), ...keep.map((name) => op.Neg(named(name, inner())))]);
  return { ...build([...results], inputs, { feeds }), keep };
}
