import { memory, tensor } from 'weftnn';
import { apply, fromGraph, hold, init, ops, scope, trace } from 'weftnn/ops';
import { customVjp, grad, sgd, stopGradient, trainer, valueAndGrad, vjp } from 'weftnn/train';
import { list, sum } from '../eager/support.js';

beforeAll(() => init({ threads: 1 }));

const cube = (x) => sum(ops.mul(x, ops.mul(x, x)));
const x = tensor([1, 2, 3]);

test('LRN of an input whose square overflows has the gradient that PyTorch gives', () => {
  const gradient = list(grad((y) => sum(ops.lrn(y, { size: 3 })))(tensor([1e20, 1, 2, 3], [1, 4, 1, 1])));
  expect(gradient).toEqual([0, -0.0000999184, 0.9991505, 0.9989257].map((value) => expect.closeTo(value, 6)));
});

describe('a Dropout with a seed', () => {
  const ones = tensor(new Float32Array(64).fill(1));
  const drop = (y) => sum(ops.dropout(y, 0.5, true, { seed: 1 }));
  const distinct = (draw) => new Set([draw(), draw(), draw()].map(String)).size;

  test('draws another mask in each call of a gradient', () => {
    const gradient = grad(drop);
    expect(distinct(() => list(gradient(ones)))).toBe(3);
  });

  test('does so in an imported model, even if each step compiles its gradient', () => {
    const model = fromGraph(trace(drop).graph({ args: [ones] }));
    expect(distinct(() => list(grad((y) => model(y).output)(ones)))).toBe(3);
  });

  test('lets a trainer resume exactly', async () => {
    const training = trainer(drop, ones, sgd({ learningRate: 1 }));
    training.step();
    const saved = await training.save();
    const twoSteps = () => [training.step(), training.step(), list(training.params)];
    const expected = twoSteps();
    training.restore(saved);
    expect(twoSteps()).toEqual(expected);
    expect(new Set(expected[2]).size).toBe(4);
  });
});

describe('grad', () => {
  test('sees a plain tensor that is refilled between two uses', () => {
    const scratch = tensor([0, 0, 0]);
    const weigh = (y, factor) => {
      scratch.data.fill(factor);
      return sum(ops.mul(y, scratch));
    };
    const both = (y) => ops.add(weigh(y, 1), weigh(y, 2));
    expect(list(grad(both)(x))).toEqual([3, 3, 3]);
    expect(list(trace(both)(x))).toEqual([18]);
  });

  test('has the structure of its argument, with zeros for what is unused', () => {
    const f = ({ a, rest: [b] }) => sum(ops.mul(a, b));
    const [value, gradients] = valueAndGrad(f)({ rest: [2, x], a: x, none: null });
    expect([value, gradients.a, ...gradients.rest].map(list)).toEqual([[12], [2, 2, 2], [6], [0, 0, 0]]);
    expect(gradients.none).toBe(null);
  });

  test('takes argnums, and passes other arguments on as they are', () => {
    const f = (a, times, b, op) => sum(Array.from({ length: times }).reduce((y) => op(y, b), a));
    expect(list(grad(f, { argnums: 2 })(x, 2, x, ops.mul))).toEqual([2, 8, 18]);
    expect(grad(f, { argnums: [2, 0] })(x, 2, x, ops.mul).map(list)).toEqual([
      [2, 8, 18],
      [1, 4, 9],
    ]);
  });

  test("passes a class's instance on as it is", () => {
    class Settings {
      get gain() {
        return 2;
      }
    }
    expect(list(grad((y, { gain = 1 }) => sum(ops.mul(y, gain)))(x, new Settings()))).toEqual([2, 2, 2]);
  });

  test('passes extras on', () => {
    const f = (x) => [cube(x), { best: ops.argMax(x) }];
    const [gradient, extras] = grad(f, { hasAux: true })(x);
    const [[value, { best }]] = valueAndGrad(f, { hasAux: true })(x);
    expect([gradient, extras.best, value, best].map(list)).toEqual([[3, 12, 27], [2], [36], [2]]);
    expect([extras.best.dtype, best.dtype]).toEqual(['int64', 'int64']);
  });

  test('sees the latest state of what it closes over', () => {
    let [factor, weights] = [2, tensor([1, 1, 1])];
    const gradient = grad((x) => sum(ops.mul(ops.mul(x, weights), factor)));
    expect(list(gradient(x))).toEqual([2, 2, 2]);
    weights.data[0] = 5;
    expect(list(gradient(x))).toEqual([10, 2, 2]);
    [factor, weights] = [3, hold(x)];
    expect(list(gradient(x))).toEqual([3, 6, 9]);
  });

  test('nests, and keeps the variables of each level apart', () => {
    expect(list(grad(grad(grad(cube)))(5))).toEqual([6]);
    // d/da (a · d/db (a + b)) is 1, and 2 if the levels are confused.
    expect(list(grad((a) => ops.mul(a, grad((b) => ops.add(a, b))(a)))(3))).toEqual([1]);
    expect(list(grad((a) => grad((b) => ops.mul(a, ops.mul(b, b)))(a))(3))).toEqual([12]);
  });

  test('composes with trace, for sizes that turn out to broadcast', () => {
    const signature = [
      { dtype: 'float32', shape: ['n'] },
      { dtype: 'float32', shape: ['m'] },
    ];
    const gradient = trace(grad(trace((a, b) => sum(ops.mul(a, b)))), { signature });
    expect([list(gradient(x, x)), list(gradient(tensor([7]), x)), gradient.traceCount]).toEqual([[1, 2, 3], [6], 1]);
  });

  test("has the shape of a convolution's input that turns out to be empty", () => {
    const filters = tensor([[[1, 2, 3]]]);
    const signature = [{ dtype: 'float32', shape: [1, 1, 'n'] }];
    const gradient = trace(
      grad((image) => sum(ops.conv(image, filters))),
      { signature },
    );
    expect(list(gradient(tensor([[[0, 0, 0, 0]]])))).toEqual([1, 3, 5, 3]);
    expect(gradient({ dtype: 'float32', shape: [1, 1, 0], data: new Float32Array(0) }).shape).toEqual([1, 1, 0]);
  });

  test('builds only what the wanted gradients need', () => {
    const w = tensor([
      [1, 2],
      [3, 4],
    ]);
    const count = (argnums) =>
      grad((a, b) => sum(ops.relu(ops.matMul(a, b))), { argnums })
        .graphs(w, w)
        .after.nodes()
        .filter(({ op }) => op === 'MatMul' || op === 'Gemm').length;
    expect([count(0), count([0, 1])]).toEqual([2, 3]);
  });

  test('leaves no memory behind', async () => {
    const before = (await memory()).liveBytes;
    const gradient = grad((y) => sum(ops.mul(ops.sin(y), x)));
    for (let size = 1; size < 12; size++) scope(() => void gradient(tensor(new Float32Array(size), [size, 1])));
    gradient.dispose();
    scope(() => vjp(cube, x)[1].dispose());
    expect((await memory()).liveBytes).toBeLessThanOrEqual(before);
    expect(() => gradient(x)).toThrow(/disposed/);
  });

  test.each([
    [() => grad(ops.sin)(x), /returns float32 \[3\]: expected one float/],
    [() => grad((x) => ops.argMax(x))(x), /returns int64 \[1\]: expected one float/],
    [() => grad((x) => [cube(x)])(x), /returns \[tensor\]: expected one float/],
    [() => grad(cube, { hasAux: true })(x), /expected \[value, extras\]/],
    [() => grad(cube)({ ids: tensor([1n]) }), /arguments\[0\].ids is int64 \[1\]: only a float/],
    [() => grad(cube)('x'), /arguments\[0\]/],
    [() => grad(cube, { argnums: 1 })(x), /given 1 arguments, but argnums has 1/],
    [() => grad(cube, { argnums: -1 }), /argnums is -1/],
    [() => grad(cube, { recompute: true }), /expected "auto"/],
    [() => grad(cube, { memoryBudget: Number.NaN }), /memoryBudget is NaN/],
    [() => grad(cube, { budget: 1 }), /no option "budget"/],
    [() => grad(x), /expected a function/],
  ])('refuses %s', (call, message) => expect(call).toThrow(message));
});

describe('an operator with no rule', () => {
  const scale = (x) => apply('ai.onnx.ml.Normalizer', [x])[0];
  const quantize = (x) => ops.dequantizeLinear(ops.transpose(ops.quantizeLinear(x, 0.1)), 0.1);

  test.each([
    ['Normalizer', scale],
    ['QuantizeLinear', quantize],
  ])('%s is an error that names it and its line', (name, f) => {
    const message = new RegExp(`no gradient for \\S*${name}[^]*grad.test.js`);
    expect(() => grad((x) => sum(f(x)))(x)).toThrow(
      expect.objectContaining({ code: 'unsupported', message: expect.stringMatching(message) }),
    );
  });

  test('is fine off the path of the gradient', () => {
    expect(list(grad((a, b) => sum(ops.mul(a, scale(b))))(x, tensor([1, 2, 4])))).toEqual([0.25, 0.5, 1]);
    expect(list(grad((a) => sum(ops.mul(a, stopGradient(scale(a)))))(tensor([1, 2, 4])))).toEqual([0.25, 0.5, 1]);
  });
});

describe('vjp', () => {
  test('pulls back any gradient, as often as asked', () => {
    const [result, pullback] = vjp((a, { b, n }) => ({ y: ops.mul(a, b), z: [sum(a), n] }), x, {
      b: 2,
      n: tensor([1n]),
    });
    expect(list(result.y)).toEqual([2, 4, 6]);
    const [da, { b, n }] = pullback({ y: tensor([1, 0, 2]), z: [10, null] });
    expect([list(da), list(b), n]).toEqual([[12, 10, 14], [7], null]);
    expect(list(pullback({ y: x, z: [0, null] })[0])).toEqual([2, 4, 6]);
    expect(() => pullback({ y: tensor([1]), z: [0, null] })).toThrow(
      /gradient.y is float32 \[1\]: expected float32 \[3\]/,
    );
    pullback.dispose();
    expect(() => pullback({ y: x, z: [0, null] })).toThrow(/disposed/);
  });

  test('uses the draw that made its result', () => {
    const ones = tensor(new Float32Array(64).fill(1));
    const [y, pullback] = vjp((x) => ops.dropout(x, 0.5, true), ones);
    expect(list(pullback(ones)[0])).toEqual(list(y));
  });

  test('can be traced and differentiated', () => {
    const f = (a) => sum(vjp((y) => ops.mul(y, ops.mul(y, y)), a)[1](a)[0]);
    expect(list(grad(f)(x))).toEqual([9, 36, 81]);
  });
});

describe('customVjp', () => {
  const round = customVjp(
    (x) => ops.round(x),
    (_args, _result, dy) => [dy],
  );

  test('replaces the gradient, and leaves the value', () => {
    const f = (x) => sum(ops.mul(round(x), 3));
    for (const g of [f, trace(f)]) expect(valueAndGrad(g)(tensor([0.4, 1.6])).map(list)).toEqual([[6], [3, 3]]);
    expect(list(round(tensor([1.6])))).toEqual([2]);
  });

  test('takes structures, null for zero, and a rule that closes over a value', () => {
    const f = (a, c) => {
      const pair = customVjp(
        ({ p }, q) => [ops.add(p, q), q],
        ([{ p }], [first], [dy]) => [{ p: ops.mul(ops.add(ops.add(p, first), dy), c) }, null],
      );
      return sum(pair({ p: a }, a)[0]);
    };
    expect(list(grad(f)(x, tensor(10)))).toEqual([40, 70, 100]);
  });

  test('holds at higher orders, when the rule calls the function too', () => {
    const power = customVjp(
      (x) => stopGradient(ops.exp(x)),
      ([x], _y, dy) => [ops.mul(dy, ops.mul(power(x), 2))],
    );
    const third = grad(grad(grad((x) => power(x))));
    expect(list(grad(grad((x) => power(x)))(0))).toEqual([4]);
    expect(list(third(0))).toEqual([8]);
    expect(() => grad(third)(0)).toThrow(/more than three derivatives/);
  });

  test('refuses a wrong rule, and a gradient for what the function closes over', () => {
    const using = (rule) => grad((x) => sum(customVjp((y) => ops.neg(y), rule)(x)));
    expect(() => using((_args, _y, dy) => dy)(x)).toThrow(/expected an array with a gradient/);
    expect(() => using((_args, _y, dy) => [sum(dy)])(x)).toThrow(/is float32 \[\]: expected float32 \[3\]/);
    const closing = (a) =>
      sum(
        customVjp(
          (y) => ops.mul(y, a),
          (_args, _y, dy) => [dy],
        )(a),
      );
    expect(() => grad(closing)(x)).toThrow(/closes over: pass it as an argument/);
  });
});
