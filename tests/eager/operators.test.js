import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createGraph, tensor } from 'weftnn';
import { apply, hold, infer, keep, ops, scope, stopGradient } from 'weftnn/ops';
import { INPUT_TYPES, renderInputTypes, renderSource, SOURCE } from '../../scripts/generate/operator-types.mjs';
import { publicOperators } from '../../scripts/operator-docs.mjs';
import { root } from '../../scripts/process.mjs';
import { expectClose } from '../support/compare.js';
import { runNative } from '../support/native.js';
import { operatorModel } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { f32, failure, list, liveBytes, start } from './support.js';

const random = rng(7);
const matrix = tensor([
  [1, 2, 3],
  [4, 5, 6],
]);

test('an operator before init() says so', () => {
  expect(failure(() => ops.relu(1)).message).toMatch(/await init\(\)/);
});

describe('eager operators', () => {
  beforeAll(() => start({ threads: 2 }));

  test('ops has every public operator, as the registry has it now', async () => {
    const rows = await publicOperators();
    expect(readFileSync(SOURCE, 'utf8')).toBe(await renderSource(rows));
    expect(readFileSync(INPUT_TYPES, 'utf8')).toBe(renderInputTypes(rows));
    expect(Object.keys(ops)).toHaveLength(rows.length);
    for (const name of ['matMul', 'lstm', 'rmsNormalization', 'qLinearConv', 'pRelu', 'isNaN', 'msGelu', 'zipMap']) {
      expect(ops[name]).toBeInstanceOf(Function);
    }
    await start({ threads: 2 });
  });

  test.each([
    ['Conv', [[2, 3, 9, 9], [4, 3, 3, 3], [4]], { strides: [2, 1], pads: [1, 0, 1, 0] }],
    [
      'MatMul',
      [
        [3, 70, 65],
        [65, 90],
      ],
      {},
    ],
    ['LayerNormalization', [[5, 33], [33]], { epsilon: 0.5 }],
  ])('%s matches onnxruntime', async (op, shapes, attributes) => {
    const inputs = shapes.map((shape) => random.tensor(shape));
    const { bytes, feeds } = operatorModel(op, inputs, attributes);
    expectClose(apply(op, inputs, attributes)[0].read(), (await runNative(bytes, feeds)).y0, { atol: 1e-4 });
  });

  test.each([
    ['a number as float64', () => ops.mul(tensor([3], [1], 'float64'), 0.1), 'float64', [1], [3 * 0.1]],
    ['a number as int32, on the left', () => ops.sub(10, tensor([3], [1], 'int32')), 'int32', [1], [7]],
    ['numbers alone as float32', () => ops.add(1, 2), 'float32', [], [3]],
    ['bigints alone as int64', () => ops.range(0n, 3n, 1n), 'int64', [3], [0, 1, 2]],
    ['a list of axes', () => ops.reduceSum(matrix, [1], { keepdims: 0 }), 'float32', [2], [6, 15]],
    ['one axis', () => ops.reduceSum(matrix, 0, { keepdims: false }), 'float32', [3], [5, 7, 9]],
    ['attributes after omitted inputs', () => ops.reduceMax(matrix, { keepdims: 0 }), 'float32', [], [6]],
    ['an omitted input', () => ops.clip(matrix, null, 2), 'float32', [2, 3], [1, 2, 2, 2, 2, 2]],
    ['a scalar index', () => ops.gather(matrix, 1), 'float32', [3], [4, 5, 6]],
    ['a condition', () => ops.where([true, false], 0, tensor([5n, 6n])), 'int64', [2], [0, 6]],
    [
      'a size that is a handle',
      () => ops.reshape(matrix, [ops.size(matrix), 1]),
      'float32',
      [6, 1],
      [1, 2, 3, 4, 5, 6],
    ],
    ['a type by name', () => ops.cast([1.5], { to: 'int8' }), 'int8', [1], [1]],
    ['a whole number for a float attribute', () => ops.leakyRelu([-1], { alpha: 2 }), 'float32', [1], [-2]],
    ['a number for a tensor attribute', () => ops.constantOfShape([2], { value: 7 }), 'float32', [2], [7, 7]],
    ['a number to cast', () => ops.castLike(1.5, tensor([1n])), 'int64', [], [1]],
    [
      'tables after indices',
      () => ops.msRotaryEmbedding([[[[1, 2]]]], [[0]], [[0.5]], [[0.25]]),
      'float32',
      [1, 1, 1, 2],
      [0, 1.25],
    ],
    ['stopGradient', () => stopGradient([4]), 'float32', [1], [4]],
  ])('takes %s', (_, compute, dtype, shape, values) => {
    const y = compute();
    expect([y.dtype, y.shape, list(y)]).toEqual([dtype, shape, values]);
  });

  test('gives the outputs that are the point of an operator, or as many as asked for', () => {
    expect(ops.topK([1, 3, 2], 2).map(list)).toEqual([
      [3, 2],
      [1, 2],
    ]);
    expect(ops.split([1, 2, 3], [1, 2]).map(list)).toEqual([[1], [2, 3]]);
    expect(ops.split([1, 2, 3], { num_outputs: 3 })).toHaveLength(3);
    expect(list(ops.dropout([1, 2]))).toEqual([1, 2]);
    expect(ops.dropout([1, 2], { outputs: 2 }).map(({ dtype }) => dtype)).toEqual(['float32', 'bool']);
  });

  test('takes and gives sequences, maps and strings', () => {
    const sequence = ops.sequenceInsert([tensor([1]), ops.neg([2])], [3]);
    expect([sequence.kind, sequence.dtype, sequence.read().length]).toEqual(['sequence', 'float32', 3]);
    expect(list(ops.concatFromSequence(sequence, { axis: 0 }))).toEqual([1, -2, 3]);
    const [scores] = ops.zipMap([[1, 2]], { classlabels_strings: ['a', 'b'] }).read();
    expect([...scores]).toEqual([
      ['a', 1],
      ['b', 2],
    ]);
    expect(ops.stringConcat(['a', 'b'], '!').read().data).toEqual(['a!', 'b!']);
  });

  test('runs an operator with a subgraph', async () => {
    const body = await createGraph({ binary: process.env.WEFTNN_BINARY });
    const sum = body.apply('Add', [body.addInput('state', f32()), body.addInput('item', f32())]);
    body.setOutputs({ next: sum, partial: sum });
    expect(ops.scan(0, [1, 2, 3], { body, num_scan_inputs: 1 }).map(list)).toEqual([[6], [1, 3, 6]]);
  });

  test('a view shares storage, and outlives its source and any in-place operator', async () => {
    const x = hold(tensor(new Float32Array(4096).fill(-1)));
    const before = await liveBytes();
    const view = ops.reshape(x, [64, 64]);
    expect(await liveBytes()).toBeLessThanOrEqual(before);
    ops.relu(x);
    x.dispose();
    ops.add(view, 5);
    expect(new Set(list(view))).toEqual(new Set([-1]));
  });

  test.each([
    [() => ops.matMul(matrix, matrix), 'operator-failed', /^MatMul: .*\[2, 3\]/],
    [() => ops.relu(), 'invalid-input', /has 0 inputs: expected 1/],
    [() => ops.relu(matrix, { axis: 1 }), 'unsupported', /"axis"/],
    [() => ops.add(tensor([1n]), 0.5), 'invalid-input', /Add: input 1: 0.5 is not a value of int64/],
    [() => ops.cast(1, { to: 'float' }), 'invalid-input', /to is "float": expected one of/],
    [() => ops.split(matrix), 'invalid-input', /num_outputs/],
    [() => ops.relu({ dtype: 'float32', shape: [2], data: new Float32Array(1) }), 'invalid-input', /length 1/],
    [() => ops.relu(() => 1), 'invalid-input', /a function/],
    [() => ops.dropout(1, { outputs: 1e9 }), 'invalid-input', /outputs is/],
    [() => apply('Nope', [1]), 'unsupported', /Nope/],
    [() => apply('weft.Conv', [1]), 'unsupported', /internal/],
    [() => apply('weftnn.Call', [1]), 'unsupported', /internal/],
    [() => ops.relu(matrix) * 2, 'invalid-input', /not a JavaScript number: use ops, or read/],
    [() => scope(async () => 1), 'invalid-input', /promise/],
  ])('refuses %s', (call, code, message) => {
    expect(failure(call)).toMatchObject({ code, message: expect.stringMatching(message) });
  });

  test('an error in a call that is large enough for the pool reaches it, and the next one works', () => {
    const count = 1 << 20;
    const indices = new Int32Array(count);
    const data = hold(tensor(new Float32Array(count).fill(3)));
    for (const place of [0, count / 2, count - 1]) {
      indices.fill(0)[place] = count;
      expect(failure(() => ops.gatherElements(data, tensor(indices))).code).toBe('operator-failed');
      expect(list(ops.reduceMin(ops.gatherElements(data, tensor(indices.fill(1)))))).toEqual([3]);
    }
  });

  test('a disposed handle is an error', () => {
    const x = ops.relu([1]);
    x.dispose();
    x.dispose();
    for (const use of [() => x.read(), () => ops.neg(x), () => hold(x)]) expect(failure(use).code).toBe('disposed');
  });

  test('a scope frees all but what it returns or keeps, also when it throws', () => {
    const made = [];
    const make = () => made[made.push(ops.neg([1])) - 1];
    scope(() => {
      scope(() => [make(), { inner: new Map([[0, make()]]) }, make()].slice(1));
      expect(made.map(({ disposed }) => disposed)).toEqual([true, false, false]);
      keep(made[2]);
      failure(() => scope(() => ops.matMul(make(), matrix)));
    });
    expect(made.map(({ disposed }) => disposed)).toEqual([true, true, false, true]);
  });

  test('the garbage collector frees forgotten handles and functions', () => {
    const script = `import { memory } from 'weftnn';
      import { init, ops, trace } from 'weftnn/ops';
      await init({ threads: 1 });
      (() => {
        const big = ops.constantOfShape([1 << 20]);
        trace((x) => ops.add(x, big))(1);
      })();
      const held = (await memory()).liveBytes;
      for (let i = 0; i < 200 && (await memory()).liveBytes > 0; i++) {
        gc();
        await new Promise((resolve) => setTimeout(resolve));
      }
      console.log(held >= 8 << 20, (await memory()).liveBytes);`;
    const child = spawnSync(process.execPath, ['--expose-gc', '--input-type=module', '-e', script], { cwd: root });
    expect(`${child.stdout}${child.stderr}`).toBe('true 0\n');
  });

  test.each([
    ['MatMul', [f32(2, 3), f32(3, 4)], {}, [f32(2, 4)], true],
    ['MatMul', [f32('batch', null), f32(3, 4)], {}, [f32('batch', 4)], false],
    ['Add', [{}, f32(3)], {}, [{ dtype: 'float32' }], false],
    ['Reshape', [f32(2, 3), [3, -1]], {}, [{ ...f32(3, 2), viewOf: 0 }], true],
    ['Reshape', [f32(2, 3), { dtype: 'int64', shape: [2] }], {}, [{ ...f32(null, null), viewOf: 0 }], false],
    ['Split', [f32(4, 'n')], { num_outputs: 2 }, [f32(2, 'n'), f32(2, 'n')], false],
    ['TopK', [matrix, 2], {}, [f32(2, 2), { dtype: 'int64', shape: [2, 2] }], true],
    ['NonZero', [f32(5)], {}, [{ dtype: 'int64', shape: [1, null] }], false],
  ])('infers %s of %j', (op, inputs, attributes, outputs, complete) => {
    expect(infer(op, inputs, attributes)).toEqual({ outputs, complete });
  });

  test('infer refuses what is certain to fail', () => {
    expect(failure(() => infer('MatMul', [f32('n', 3), f32(4, 4)])).message).toMatch(/\[n, 3\]/);
    expect(failure(() => infer('Relu', [{ dtype: 'float' }])).message).toMatch(/float/);
  });
});
