// Gradients through calls, branches and loops, against finite differences of the same code run eagerly.
import { tensor } from 'weftnn';
import { apply, cond, dispose, init, ops, trace, whileLoop } from 'weftnn/ops';
import { checkpoint, grad, valueAndGrad } from 'weftnn/train';
import { read, sum } from '../eager/support.js';
import { expectClose } from '../support/compare.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';

beforeAll(() => init({ threads: 1 }));

/** `count` rounds of `step`, with a counter that only the engine knows. */
const repeat = (count, step, initial) =>
  whileLoop(
    ([i]) => ops.less(i, BigInt(count)),
    ([i, state]) => [ops.add(i, 1n), step(state, i)],
    [0n, initial],
  )[1];

function scan(body, state, sequences, attributes) {
  const graph = trace(body).graph({ args: body.examples });
  return apply('Scan', [state, ...sequences], {
    body: graph,
    num_scan_inputs: sequences.length,
    outputs: 2,
    ...attributes,
  });
}
const example = (...shape) => rng(0).tensor(shape, 'float64');
const cell = Object.assign((h, x) => [ops.tanh(ops.add(ops.mul(h, h), x)), ops.mul(ops.sin(h), x)], {
  examples: [example(3), example(3)],
});
const scanned =
  (attributes) =>
  ([x, w, b]) => {
    const [last, all] = scan(cell, b, [w], attributes);
    return ops.add(sum(last), sum(ops.sin(ops.matMul(x, all))));
  };

// ONNX's own Loop, which can stack a value of each iteration.
function stacking(count, x) {
  const body = (_i, going, h) => [going, ops.sin(h), ops.mul(h, h)];
  const graph = trace(body).graph({ args: [0n, tensor(true), example(2, 3)] });
  return ops.add(...apply('Loop', [count, true, x], { body: graph, outputs: 2 }).map((y) => sum(ops.sin(y))));
}

const layer = trace((x, w, b) => ops.tanh(ops.add(ops.matMul(x, w), b)));
const branches =
  (sign) =>
  ([x, w, b]) =>
    sum(
      cond(
        ops.greater(ops.mul(sum(ops.mul(x, x)), sign), 0),
        () => layer(x, w, b),
        () => ops.mul(ops.sin(x), x),
      ),
    );

// Each takes x [2, 3], w [3, 3] and b [3].
const CASES = {
  'nested calls': ([x, w, b]) => sum(trace((y) => layer(layer(y, w, b), w, b))(x)),
  'a checkpoint': ([x, w, b]) => sum(checkpoint((y) => ops.sin(layer(y, w, b)))(layer(x, w, b))),
  'the first branch': branches(1),
  'the second branch': branches(-1),
  'a branch that returns what it captures': ([x, w]) =>
    sum(
      ops.sin(
        cond(
          ops.less(sum(w), 99),
          () => x,
          () => ops.neg(x),
        ),
      ),
    ),
  'a loop with captures': ([x, w, b]) => sum(repeat(4, (h) => layer(h, w, b), x)),
  'a loop that never runs': ([x, w, b]) => sum(ops.sin(repeat(0, (h) => layer(h, w, b), x))),
  'a state that is also captured': ([x]) => sum(repeat(3, (h) => ops.sin(ops.mul(h, x)), x)),
  'a state that only comes to vary': ([x, w, b]) => sum(repeat(3, (h) => ops.mul(layer(h, w, b), x), example(2, 3))),
  'states that swap': ([x, w, b]) => sum(repeat(3, ([p, q]) => [q, layer(ops.mul(p, q), w, b)], [x, example(2, 3)])[0]),
  'a loop that reads by its counter': ([x, w]) => sum(repeat(3, (h, i) => ops.sin(ops.mul(h, ops.gather(w, i))), x)),
  'a loop in a loop': ([x, w, b]) =>
    sum(
      repeat(
        2,
        (h) =>
          ops.mul(
            repeat(2, (g) => layer(g, w, b), h),
            x,
          ),
        x,
      ),
    ),
  'a branch in a loop': ([x, w, b]) =>
    sum(
      repeat(
        3,
        (h, i) =>
          cond(
            ops.equal(i, 1n),
            () => ops.mul(h, x),
            () => layer(h, w, b),
          ),
        x,
      ),
    ),
  'a loop in a branch': ([x, w, b]) =>
    sum(
      cond(
        ops.less(sum(w), 99),
        () => repeat(2, (h) => layer(h, w, b), x),
        () => x,
      ),
    ),
  'a loop in a checkpoint': ([x, w, b]) => sum(checkpoint(() => ops.sin(repeat(2, (h) => layer(h, w, b), x)))()),
  'an unused state whose derivative is infinite': ([x]) =>
    sum(repeat(2, ([h]) => [ops.sin(h), ops.sqrt(ops.sub(h, h))], [x, x])[0]),
  'a loop that stacks': ([x]) => stacking(3n, x),
  'a loop that stacks nothing': ([x]) => stacking(0n, x),
  'a scan of nothing': ([, w, b]) => ops.add(...scan(cell, b, [ops.slice(w, [0], [0])]).map((y) => sum(ops.sin(y)))),
  'a scan': scanned({}),
  'a scan backwards along other axes': scanned({
    scan_input_axes: [1],
    scan_input_directions: [1],
    scan_output_axes: [-1],
  }),
  'a scan that stacks backwards': scanned({ scan_output_directions: [1] }),
};
const FIRST_ORDER_CASES = {
  'a state that grows': ([x, w, b]) => sum(ops.sin(repeat(3, (h) => ops.concat(h, layer(h, w, b), { axis: 0 }), x))),
  'a state that is broadcast': ([x, , b]) => sum(repeat(2, (h) => ops.sin(ops.mul(h, x)), b)),
};

function inputs(seed, dtype = 'float64') {
  const random = rng(seed);
  return [[2, 3], [3, 3], [3]].map((shape) => random.tensor(shape, dtype));
}

function expectGradient(f, params) {
  const step = 1e-6;
  const moved = (which, k, distance) => {
    const data = params[which].data.with(k, params[which].data[k] + distance);
    return read(() => [f(params.with(which, { ...params[which], data }))])[0].data[0];
  };
  const expected = params.map((x, i) => ({
    ...x,
    data: x.data.map((_, k) => (moved(i, k, step) - moved(i, k, -step)) / (2 * step)),
  }));
  expectClose(
    read(() => grad(f)(params)),
    expected,
    { rtol: 1e-6, atol: 1e-7 },
  );
}

test.each(Object.entries({ ...CASES, ...FIRST_ORDER_CASES }))('%s', (_, f) => expectGradient(f, inputs(1)));

test.each(Object.entries(CASES))('%s, to second order', (_, f) => {
  const first = trace(grad(f));
  expectGradient((params) => ops.sum(...first(params).map((gradient) => sum(ops.sin(gradient)))), inputs(2));
});

test.each(['the first branch', 'a loop with captures', 'a branch in a loop', 'a state that grows'])(
  '%s, with a symbolic batch, runs in onnxruntime too',
  async (name) => {
    const f = CASES[name] ?? FIRST_ORDER_CASES[name];
    const [x, w, b] = inputs(3, 'float32');
    const signature = Object.entries({ x: ['n', 3], w: [3, 3], b: [3] }).map(([name, shape]) => ({
      name,
      dtype: 'float32',
      shape,
    }));
    const traced = trace((...params) => grad(f)(params), { signature });
    const expected = read(() => grad(f)([x, w, b]));
    expectClose(
      read(() => traced(x, w, b)),
      expected,
      { rtol: 1e-4, atol: 1e-5 },
    );
    if (name === 'a state that grows') return; // onnxruntime's Scan wants states of one shape.
    expectClose(Object.values(await runNative(await traced.save({ format: 'onnx' }), { x, w, b })), expected, {
      rtol: 1e-4,
      atol: 1e-5,
    });
  },
);

// Each is linear in x for a given draw, so x · gradient is the value only if the backward pass saw the same draw.
const drop = (x) => ops.dropout(x, 0.3, true);
test.each(
  Object.entries({
    'a loop': (x) => repeat(3, drop, x),
    'a loop whose state grows': (x) => repeat(2, (h) => ops.concat(h, drop(h), { axis: 0 }), x),
    'a branch': (x) =>
      cond(
        ops.greater(sum(x), 0),
        () => drop(x),
        () => ops.mul(x, ops.randomNormalLike(x)),
      ),
    'the other branch': (x) =>
      cond(
        ops.less(sum(x), 0),
        () => drop(x),
        () => ops.mul(x, ops.randomNormalLike(x)),
      ),
  }),
)('the backward pass of %s sees the same random draws', (_, f) => {
  const x = rng(4).tensor([200], 'float64', { min: 1, max: 2 });
  const [value, gradient] = valueAndGrad((x) => sum(f(x)))(x);
  expectClose(
    read(() => [sum(ops.mul(x, gradient))]),
    [value.read()],
    { rtol: 1e-9 },
  );
  expect(new Set(gradient.read().data).size).toBeGreaterThan(1);
  dispose([value, gradient]);
});

test('a draw two subgraphs deep is refused, not drawn again', () => {
  const f = (x) => sum(repeat(2, (h) => repeat(2, drop, h), x));
  expect(() => grad(f)(example(3))).toThrow(/draws random numbers in a nested subgraph/);
});
