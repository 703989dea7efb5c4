import { load, tensor } from 'weftnn';
import { cond, fromGraph, hold, infer, ops, scope, stopGradient, trace, whileLoop } from 'weftnn/ops';
import { expectClose } from '../support/compare.js';
import { loadNative } from '../support/native.js';
import { rng } from '../support/random.js';
import { f32, failure, list, liveBytes, readAll, start, sum } from './support.js';

const random = rng(3);

beforeAll(() => start({ threads: 2 }));

const unsized = (f) => trace(f, { signature: [f32('rows', null)] })(tensor([[3, 6, 9]]));

test.each([
  [() => trace((x, count) => (count > 1 ? ops.neg(x) : x))(1, 2), /not a JavaScript number: use ops, cond/],
  [() => unsized((x) => ops.div(x, x.shape[0] * 2)), /the size "rows" is not known/],
  [() => unsized((x) => ops.div(x, x.shape[1] + 1)), /the size of axis 1 is not known/],
  [() => unsized((x) => (x.shape[1] > 1 ? ops.neg(x) : x)), /is not known/],
  [() => unsized((x) => tensor(new Float32Array(x.shape[1]))), /is not known/],
  [() => trace((layer) => layer.w)(new (class Layer {})()), /is an instance of a class/],
  [() => trace(sum, { signatures: [] }), /trace has no option "signatures"/],
  [() => whileLoop(() => false, ops.neg, 1, { maxIteration: 1 }), /whileLoop has no option "maxIteration"/],
])('a slip that would change the result is refused (%#)', (slip, message) => {
  expect(failure(slip).message).toMatch(message);
});

describe('trace', () => {
  test('lets operators take a size that is not known', () => {
    const y = unsized((x) => {
      expect(`${x.shape}`).toBe('rows,?');
      expect(infer('Relu', [{ dtype: x.dtype, shape: x.shape }]).outputs[0].shape).toEqual(['rows', null]);
      return ops.reshape(ops.div(x, x.shape[1]), [x.shape[1], x.shape[0]]);
    });
    expect([y.shape, list(y)]).toEqual([
      [3, 1],
      [1, 2, 3],
    ]);
  });

  test('takes and gives structures, and traces once for each structure and shape', () => {
    const f = trace(({ a, b }, [c], negate) => ({
      y: [ops.add(ops.mul(a, b), negate ? ops.neg(c) : c)],
      a,
      tag: 'x',
      n: 1,
    }));
    const first = f({ a: tensor([1, 2]), b: 3 }, [10], false);
    expect([list(first.y[0]), list(first.a), first.tag, list(first.n)]).toEqual([[13, 16], [1, 2], 'x', [1]]);
    expect(list(f({ b: 1, a: first.y[0] }, [1], false).y[0])).toEqual([14, 17]);
    expect(f.traceCount).toBe(1);
    expect(list(f({ a: tensor([1, 2]), b: 3 }, [10], true).y[0])).toEqual([-7, -4]);
    f({ a: tensor([1]), b: 3 }, [10], true);
    expect(f.traceCount).toBe(3);
  });

  test('keeps the traces that were used last', () => {
    const f = trace((x) => ops.neg(x), { cacheSize: 2 });
    const counts = [1, 2, 1, 3, 1, 2].map((size) => f(random.tensor([size])) && f.traceCount);
    expect(counts).toEqual([1, 2, 2, 3, 3, 4]);
  });

  test('never changes its arguments, and captures snapshots', () => {
    const plain = tensor([1, 2]);
    const held = hold(tensor([10, 20]));
    const f = trace((x) => ops.relu(ops.add(ops.add(x, plain), held)));
    const x = hold(tensor([-100, 0]));
    f(x);
    plain.data.fill(0);
    held.dispose();
    expect([list(f(x)), list(x)]).toEqual([
      [0, 22],
      [-100, 0],
    ]);
  });

  test('with a signature, traces once for all sizes', () => {
    const body = (x, { scale }) => ops.mul(ops.reshape(x, [x.shape[0], -1]), ops.unsqueeze(scale, 1));
    const f = trace(body, { name: 'f', signature: [f32('batch', 2, null), { scale: f32('batch') }] });
    expect(list(f([[[1], [2]]], { scale: [3] }))).toEqual([3, 6]);
    expect(f(random.tensor([5, 2, 4]), { scale: random.tensor([5]) }).shape).toEqual([5, 8]);
    expect(
      trace((x) => tensor(f(x, { scale: [1] }).shape))(random.tensor([1, 2, 3]))
        .read()
        .data.join(),
    ).toBe('1,6');
    expect(f.traceCount).toBe(1);
    const x = random.tensor([2, 2, 2]);
    for (const [args, message] of [
      [[x], 'f: was given 1 argument: expected 2'],
      [[x, { size: 1 }], 'f: arguments[1] is an object with the keys {size}: expected {"scale": tensor}'],
      [[x, { scale: [1] }], 'f: arguments[1].scale is float32 [1]: expected float32 [batch], where batch is 2'],
      [[x, { scale: tensor([1n, 1n]) }], 'f: arguments[1].scale is int64 [2]: expected float32 [batch]'],
      [[[1], { scale: [1] }], 'f: arguments[0] is float32 [1]: expected float32 [batch, 2, ?]'],
    ]) {
      expect(failure(() => f(...args)).message).toBe(message);
    }
  });

  test('a function keeps its children alive, and its memory goes with the last', async () => {
    const bytes = 4 << 20;
    const [child, parent] = scope(() => {
      const weights = ops.constantOfShape([bytes / 4], { value: 2 });
      const child = trace((x) => ops.reduceMax(ops.mul(x, weights)));
      const parent = trace((x) => ops.add(child(x), child(ops.neg(stopGradient(ops.add(x, 1))))));
      parent(1);
      return [child, parent];
    });
    const held = await liveBytes();
    child.dispose();
    expect([list(parent(5)), child.traceCount, failure(() => child(1)).code]).toEqual([[-2], 1, 'disposed']);
    parent.dispose();
    expect(await liveBytes()).toBeLessThan(held - bytes + 4096);
  });

  test('an inner function may read values of the outer one', () => {
    let outer;
    const inner = trace((y) => ops.mul(y, outer));
    const f = trace((x) => {
      outer = x;
      const first = inner(2);
      outer = ops.neg(x);
      return [first, inner(2)];
    });
    expect(f(3).map(list)).toEqual([[6], [-6]]);
    expect(failure(() => ops.neg(outer)).message).toMatch(/has no elements/);
    expect(failure(() => inner(1)).message).toMatch(/trace has ended/);
  });

  const recursive = trace((x) => recursive(x));
  test.each([
    [() => trace((a, b) => ops.add(a, b))(1), /was given 1 argument: expected 2/],
    [() => trace((a) => a)(1, 2), /was given 2 arguments: expected 1/],
    [() => trace((a) => a)({ when: new Date() }), /arguments\[0\]\.when is a Date/],
    [() => trace(async (a) => a)(1), /is a Promise/],
    [() => trace((a) => a.read())(1), /has no elements/],
    [() => trace((a) => a).graph(), /has not been traced/],
    [() => trace((a) => a, { signature: [{ shape: [1] }] }), /the dtype undefined/],
    [() => recursive(1), /call itself/],
    [
      () =>
        trace((x) =>
          cond(
            x,
            () => 1,
            () => 2,
          ),
        )(1),
      /expected one bool/,
    ],
    [
      () =>
        trace((x) =>
          cond(
            ops.less(x, 0),
            () => [x],
            () => x,
          ),
        )(1),
      /second branch's result is a tensor: expected \[tensor\]/,
    ],
    [
      () =>
        trace((x) =>
          cond(
            ops.less(x, 0),
            () => x,
            () => 1n,
          ),
        )(1),
      /is int64 \[\]: expected float32/,
    ],
    [
      () =>
        whileLoop(
          () => true,
          () => ({ n: 1n }),
          { n: 1 },
        ),
      /result\.n is int64 \[\]: expected float32/,
    ],
  ])('refuses %s', (call, message) => {
    expect(failure(call).message).toMatch(message);
    expect(list(ops.neg(1))).toEqual([-1]);
  });

  test('a failure names the chain of functions, with files and lines', () => {
    const line = Number(/:(\d+):\d+\)?$/.exec(new Error().stack.split('\n')[1])[1]);
    const lookup = trace((table, i) => ops.gather(table, i), { name: 'lookup' });
    const guarded = trace((table, i) => cond(ops.less(0, i), lookup, lookup, table, i), { name: 'guarded' });
    const model = trace((table, i) => ops.neg(guarded(table, i)), { name: 'model' });
    const place = (name, offset) =>
      expect.stringMatching(`^  in ${name} \\(.*functions.test.js:${line + offset}:\\d+\\)$`);
    const { code, message } = failure(() => model(tensor([1, 2]), 5n));
    expect(code).toBe('operator-failed');
    expect(message.split('\n').slice(1)).toEqual([place('lookup', 1), place('guarded', 2), place('model', 3)]);
    const early = failure(() => trace((x) => lookup(x, x), { name: 'early' })(tensor([1])));
    expect(early.message.split('\n').slice(1)).toEqual([place('lookup', 1), '  in early']);
  });
});

const collatz = (start) =>
  whileLoop(
    ({ n }) => ops.greater(n, 1),
    ({ n, path }) => {
      const next = cond(
        ops.equal(ops.mod(n, 2), 0),
        () => ops.div(n, 2),
        () => ops.add(ops.mul(n, 3), 1),
      );
      return { n: next, path: ops.concat(path, ops.unsqueeze(ops.sub(next, start), 0), { axis: 0 }) };
    },
    { n: start, path: tensor([0n]) },
  );

describe('cond and whileLoop', () => {
  test.each([
    ['eagerly', collatz],
    ['traced', trace(collatz)],
  ])('nest, capture and grow their state %s', (_, f) => {
    expect(list(f(tensor(6n)).path)).toEqual([0, -3, 4, -1, 10, 2, -2, -4, -5]);
    expect(list(f(tensor(1n)).path)).toEqual([0]);
  });

  test('a loop keeps the shapes that it does not change, and stops at maxIterations', () => {
    const double = (x) => {
      const y = whileLoop(
        () => true,
        (v) => ops.add(v, v),
        x,
        { maxIterations: 3 },
      );
      expect(y.shape).toEqual(x.shape);
      return y;
    };
    for (const f of [double, trace(double), trace(double, { signature: [f32('n')] })]) {
      expect(list(f(tensor([1, 2])))).toEqual([8, 16]);
    }
  });
});

test('a traced function draws what the same code draws eagerly', async () => {
  const draws = (wrap) => {
    const uniform = () => ops.randomUniform({ shape: [3] });
    const pair = wrap((x) => [ops.dropout(x, 0.5, true), uniform()].reverse());
    return wrap((x) => {
      const first = uniform();
      uniform();
      const [a, b] = pair(ops.dropout(x));
      const chosen = cond(ops.less(sum(x), 0), () => x, uniform);
      const looped = whileLoop(
        () => true,
        (sum) => ops.add(sum, uniform()),
        x,
        { maxIterations: 2 },
      );
      const last = ops.randomNormalLike(x);
      pair(x);
      return [last, looped, chosen, b, a, first];
    });
  };
  const results = [];
  for (const f of [draws((fn) => fn), draws(trace)]) {
    await start({ seed: 11 });
    results.push([0, 1].map(() => f(tensor([1, 2, 3])).map(list)));
  }
  expect(results[1]).toEqual(results[0]);
  expect(results[1][0]).not.toEqual(results[1][1]);
});

describe('export', () => {
  const w = random.tensor([4, 4]);
  const layer = trace((x) => ops.leakyRelu(ops.matMul(x, w), { alpha: 2 }));
  const body = ({ x }, start) => ({
    y: cond(
      ops.less(sum(x), 0),
      () => layer(layer(stopGradient(x))),
      () => x,
    ),
    x,
    path: collatz(start).path,
  });
  const signature = [{ x: f32('batch', 4) }, { dtype: 'int64', shape: [], name: 'start' }];
  const cases = [-1, 1].map((sign, i) => ({
    x: tensor(new Float32Array(8 + 4 * i).fill(sign), [2 + i, 4]),
    start: tensor(BigInt(5 + i)),
  }));

  test.each([
    ['onnxruntime', async (f) => loadNative(await f.save({ format: 'onnx' }))],
    ['a .weft file', async (f) => load(await f.save())],
    ['a graph', (f) => load(f.graph())],
    ['a function of a graph', (f) => ({ run: (feeds) => readAll(trace(fromGraph(f.graph()))(feeds)), dispose() {} })],
  ])('%s gives what the code gives eagerly', async (_, open) => {
    const model = await open(trace(body, { signature }));
    for (const feeds of cases) {
      const { y, x, path } = readAll(body({ x: hold(feeds.x) }, feeds.start));
      expectClose(await model.run(feeds), { y, x_1: x, path }, { atol: 1e-5 });
    }
    await model.dispose();
  });

  test('without a signature, exports the last trace or the one for `args`', async () => {
    layer(random.tensor([7, 4]));
    expect((await load(layer.graph())).inputs).toEqual([{ name: 'input0', ...f32(7, 4) }]);
    const graph = layer.graph({ args: [random.tensor([1, 4])] });
    expect((await load(graph)).outputs).toEqual([{ name: 'output', ...f32(1, 4) }]);
    expect(fromGraph(graph)(random.tensor([1, 4])).output.shape).toEqual([1, 4]);
  });

  test('a function of a graph takes an input called "data" by name', () => {
    const feeds = { data: tensor([2]) };
    const negate = fromGraph(trace(({ data }) => ops.neg(data)).graph({ args: [feeds] }));
    expect(list(negate(feeds).output)).toEqual([-2]);
  });
});
