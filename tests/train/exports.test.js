// A function that is exported and read back has the gradients that it had.
import { load, tensor } from 'weftnn';
import { cond, fromGraph, importModel, init, ops, trace } from 'weftnn/ops';
import { partition, split } from 'weftnn/pipeline';
import { customVjp, grad, stopGradient } from 'weftnn/train';
import { f32, list, sum } from '../eager/support.js';
import { runNative } from '../support/native.js';

beforeAll(() => init({ threads: 1 }));

const x = tensor([0.25, 1.75]);
const slopes = tensor([3, 5]);
const round = customVjp(ops.round, (_args, _result, dy) => [ops.mul(dy, slopes)]);
const rounded = (x) => round(x);
const square = customVjp(
  (x) => ops.mul(x, slopes),
  ([x], _result, dy) => [ops.mul(dy, ops.mul(x, x))],
);

// The function, its value at x, and the gradient of its sum.
const FUNCTIONS = {
  stopGradient: [(x) => ops.mul(ops.mul(x, stopGradient(x)), stopGradient(2)), [0.125, 6.125], [0.5, 3.5]],
  'a custom rule': [rounded, [0, 2], [3, 5]],
  'a rule that reads its argument': [(x) => square(x), [0.75, 8.75], [0.0625, 3.0625]],
  'both, in a branch': [
    (x) => cond(ops.greater(sum(x), 0), (y) => ops.add(round(y), stopGradient(y)), ops.neg, x),
    [0.25, 3.75],
    [3, 5],
  ],
};

const viaModel = async (f, use) => {
  const model = await load(await f.save());
  return use(model).finally(() => model.dispose());
};
const ROUTES = {
  'a graph': (f) => f.graph(),
  '.weft': (f) => f.save(),
  JSON: (f) => f.save({ format: 'json' }),
  'a loaded model, saved again': (f) => viaModel(f, (model) => model.save({ format: 'json' })),
  "a loaded model's graph": (f) => viaModel(f, (model) => model.graph()),
};

describe.each(Object.entries(FUNCTIONS))('%s', (_, [body, value, gradient]) => {
  const traced = () => trace((x) => body(x), { signature: [f32('size')] });

  test.each(Object.entries(ROUTES))('through %s', async (_, route) => {
    const exported = await route(traced());
    const { fn, dispose } = await importModel(exported);
    expect(list(grad((input0) => sum(fn({}, { input0 }).output))(x))).toEqual(gradient);
    dispose();
    const model = await load(exported);
    expect([...(await model.run({ input0: x })).output.data]).toEqual(value);
    await model.dispose();
  });

  test('is plain ONNX for other runtimes', async () => {
    const f = traced();
    const files = [f.save({ format: 'onnx' }), f.graph().save({ format: 'onnx' })];
    for (const bytes of await Promise.all([...files, viaModel(f, (model) => model.save({ format: 'onnx' }))])) {
      expect([...(await runNative(bytes, { input0: x })).output.data]).toEqual(value);
    }
  });

  test('can be profiled and cut into stages', () =>
    viaModel(traced(), async (model) => {
      const plan = partition(model.profile({ input0: x }, { runs: 1 }), { stages: 1 });
      const [stage] = await split(model, plan);
      expect([...(await stage.run({ input0: x })).output.data]).toEqual(value);
      await stage.dispose();
    }));
});

test('a rule that was read back has derivatives of its own', () => {
  const f = fromGraph(trace((x) => square(x), { signature: [f32(2)] }).graph());
  expect(list(grad((y) => sum(grad((z) => sum(f(z).output))(y)))(x))).toEqual([0.5, 3.5]);
});

test.each([
  ['no body', (call) => delete call.attributes.body],
  ['a body that is no graph', (call) => Object.assign(call.attributes, { body: 1 })],
  ['too few inputs', (call) => call.inputs.pop()],
  ['an omitted input', (call) => call.inputs.splice(0, 1, '')],
  ['too many outputs', (call) => call.outputs.push('more')],
])('a file whose call has %s is refused', async (_, damage) => {
  const json = JSON.parse(Buffer.from(await trace(rounded, { signature: [f32(2)] }).save({ format: 'json' })));
  damage((json.graph ?? json).nodes.find(({ op }) => op === 'weftnn.Call'));
  for (const read of [load, importModel]) {
    await expect(read(Buffer.from(JSON.stringify(json)))).rejects.toMatchObject({ code: 'invalid-model' });
  }
});
