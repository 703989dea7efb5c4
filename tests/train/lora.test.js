// Adapters on a tiny Llama. The oracle is the same model with the update added to its weights by plain loops.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load, tensor } from 'weftnn';
import { loadGenerator } from 'weftnn/generate';
import { ops, scope } from 'weftnn/ops';
import { adamW, crossEntropy, importModel, init, lora, trainer, valueAndGrad } from 'weftnn/train';
import { expectFailure, liveBytes, serve, withModel } from '../api/support.js';
import {
  bytesOf,
  checkpoint,
  folders,
  GGUF_KEYS,
  gguf,
  ggufTensors,
  promptFeeds,
  safetensors,
  WEIGHTS,
} from '../generate/tiny.js';
import { expectCloseToScale } from '../support/compare.js';
import { node, model as onnxModel } from '../support/onnx.js';
import { rng } from '../support/random.js';

beforeAll(() => init({ seed: 1 }));

const folder = folders();
const base = folder(checkpoint());
const IDS = bytesOf('the weft runs across');
const [RANK, ALPHA] = [4, 6];
const CONFIG = { peft_type: 'LORA', r: RANK, lora_alpha: ALPHA, bias: 'none', use_dora: false, rank_pattern: {} };

const random = rng(3);
const nameOf = (weight, half) => `base_model.model.${weight.replace(/weight$/, `lora_${half}.weight`)}`;
const MATRICES = WEIGHTS.filter(({ name }) => name.includes('_proj'));
const UPDATES = Object.fromEntries(
  MATRICES.flatMap(({ name, shape: [outputs, inputs] }) => [
    [nameOf(name, 'A'), random.tensor([RANK, inputs], 'float32', { min: -0.2, max: 0.2 })],
    [nameOf(name, 'B'), random.tensor([outputs, RANK], 'float32', { min: -0.2, max: 0.2 })],
  ]),
);

const adapterFiles = (config = {}, updates = UPDATES) => ({
  'adapter_config.json': Buffer.from(JSON.stringify({ ...CONFIG, ...config })),
  'adapter_model.safetensors': safetensors(Object.entries(updates).map(([name, value]) => ({ name, ...value }))),
});

function mergedByHand(scale) {
  const weights = WEIGHTS.map((weight) => {
    if (!MATRICES.includes(weight)) return weight;
    const [down, up] = ['A', 'B'].map((half) => UPDATES[nameOf(weight.name, half)].data);
    const inputs = weight.shape[1];
    const data = weight.data.map((value, i) => {
      let sum = 0;
      for (let r = 0; r < RANK; r++) sum += up[Math.floor(i / inputs) * RANK + r] * down[r * inputs + (i % inputs)];
      return value + scale * sum;
    });
    return { ...weight, data };
  });
  return folder(checkpoint({ 'model.safetensors': safetensors(weights) }));
}

const logitsOf = (source, options = {}) =>
  withModel(source, options, async (model) => (await model.run(promptFeeds(model, [IDS]))).logits);

let expected;
beforeAll(async () => {
  expected = await logitsOf(mergedByHand(ALPHA / RANK));
});

describe('the option adapter', () => {
  const dir = folder(adapterFiles());
  const asFiles = () => Object.entries(adapterFiles()).map(([name, bytes]) => new File([bytes], name));

  describe.each([false, true])('with worker %s', (worker) => {
    test.each([
      ['a folder', () => dir],
      ['a folder with a slash', () => `${dir}/`],
      ['one of its files', () => join(dir, 'adapter_model.safetensors')],
      ['bytes by name', adapterFiles],
      ['a list of Files', asFiles],
    ])('takes %s', async (_, adapter) => {
      expectCloseToScale(await logitsOf(base, { adapter: adapter(), worker }), expected, 1e-5);
    });
  });

  test('suits a GGUF file, whose heads are in another order', async () => {
    expectCloseToScale(await logitsOf(gguf(), { adapter: dir }), expected, 1e-5);
  });

  test("takes a URL, and sends it none of the model's headers", async () => {
    const seen = [];
    const route = (bytes) => (response) => seen.push(response.req.headers.authorization) && response.end(bytes);
    const routes = Object.entries(adapterFiles()).map(([name, bytes]) => [`/mine/${name}`, route(bytes)]);
    const [models, adapters] = [await serve({ '/tiny.gguf': gguf() }), await serve(Object.fromEntries(routes))];
    try {
      const options = { adapter: adapters.url('/mine'), headers: { Authorization: 'secret' } };
      expectCloseToScale(await logitsOf(models.url('/tiny.gguf'), options), expected, 1e-5);
      expect(seen).toEqual([undefined, undefined]);
    } finally {
      await Promise.all([models.close(), adapters.close()]);
    }
  });

  test('scales by the root of the rank with use_rslora', async () => {
    const adapter = adapterFiles({ use_rslora: true });
    expectCloseToScale(await logitsOf(base, { adapter }), await logitsOf(mergedByHand(ALPHA / Math.sqrt(RANK))), 1e-5);
  });

  test('reaches the generator, and a file that the model is saved to', async () => {
    const scoresOf = async (source, options) => {
      const llm = await loadGenerator(source, options);
      return tensor(await llm.score(IDS).finally(() => llm.dispose()));
    };
    const wanted = await scoresOf(mergedByHand(ALPHA / RANK));
    expectCloseToScale(await scoresOf(base, { adapter: dir }), wanted, 1e-5);
    for (const format of ['weft', 'onnx']) {
      const file = await withModel(base, { adapter: dir }, (model) => model.save({ format }));
      expectCloseToScale(await scoresOf(file), wanted, 1e-5);
    }
  });

  const first = Object.keys(UPDATES)[0];
  const renamed = (from, to) =>
    Object.fromEntries(Object.entries(UPDATES).map(([name, value]) => [name.replace(from, to), value]));
  const withoutLayer = Object.fromEntries(Object.entries(UPDATES).filter(([name]) => !name.includes('layers.1')));
  test.each([
    ['DoRA', adapterFiles({ use_dora: true }), 'unsupported', /use_dora/],
    ['ranks by layer', adapterFiles({ rank_pattern: { q_proj: 8 } }), 'unsupported', /rank_pattern/],
    ['trained biases', adapterFiles({ bias: 'all' }), 'unsupported', /"bias"/],
    ['a start that changes the base', adapterFiles({ init_lora_weights: 'pissa' }), 'unsupported', /init_lora_weights/],
    ['another method', adapterFiles({ peft_type: 'IA3' }), 'unsupported', /IA3/],
    ['another rank than its tensors', adapterFiles({ r: 8 }), 'invalid-model', /rank is 8/],
    ['more layers', adapterFiles({}, renamed('layers.1', 'layers.2')), 'invalid-input', /another model.*layers\.2/],
    [
      'fewer layers',
      adapterFiles({ target_modules: ['q_proj'] }, withoutLayer),
      'invalid-input',
      /another model.*layers\.1/,
    ],
    [
      'another width',
      adapterFiles({}, { ...UPDATES, [first]: random.tensor([RANK, 32]) }),
      'invalid-input',
      /another model.*q_proj/,
    ],
    ['no files', folder({}), 'io', /adapter_model\.safetensors/],
    ['the wrong type', 7, 'invalid-input', /adapter is 7/],
  ])('refuses one with %s', async (_, adapter, code, message) => {
    await expectFailure(() => load(base, { adapter }), code, message);
  });
});

describe('lora', () => {
  const feeds = { input_ids: tensor([IDS.slice(0, -1)], undefined, 'int64') };
  const lossOf = (adapter) => (params) => crossEntropy(adapter.fn(params, feeds).logits, [IDS.slice(1)]);
  const saved = (source, options) => withModel(source, {}, (model) => model.save(options));
  const SOURCES = {
    'a checkpoint': () => base,
    'a GGUF file': () => gguf(),
    'a quantised GGUF file': () => gguf(GGUF_KEYS, ggufTensors(true)),
    'an ONNX file': () => saved(base, { format: 'onnx' }),
  };

  async function gradientsOn(source) {
    const model = await importModel(source);
    const adapter = lora(model, { rank: RANK, alpha: ALPHA });
    model.dispose();
    const differentiated = valueAndGrad(lossOf(adapter));
    const [loss, gradients] = differentiated(UPDATES);
    const read = Object.fromEntries(Object.entries(gradients).map(([name, value]) => [name, value.read()]));
    differentiated.dispose();
    return { adapter, loss: loss.read(), gradients: read };
  }

  test('has the gradient that finite differences give', async () => {
    const { adapter, gradients } = await gradientsOn(base);
    expect(Object.keys(adapter.params).sort()).toEqual(Object.keys(UPDATES).sort());
    for (const [name, { shape, data }] of Object.entries(gradients)) {
      const norm = Math.hypot(...data);
      const lossAt = (step) => {
        const moved = tensor(
          UPDATES[name].data.map((value, i) => value + (step * data[i]) / norm),
          shape,
        );
        return scope(() => lossOf(adapter)({ ...UPDATES, [name]: moved }).read().data[0]);
      };
      expect(Math.abs((lossAt(0.01) - lossAt(-0.01)) / 0.02 / norm - 1)).toBeLessThan(0.01);
    }
  });

  // Products by quantised weights round their activations to 8 bits.
  test.each([
    ['a GGUF file', 1e-4],
    ['an ONNX file', 1e-4],
    ['a quantised GGUF file', 0.1],
  ])('has the same gradients on %s', async (name, tolerance) => {
    const [wanted, found] = [await gradientsOn(base), await gradientsOn(await SOURCES[name]())];
    expectCloseToScale(found.loss, wanted.loss, tolerance);
    expectCloseToScale(found.gradients, wanted.gradients, tolerance);
  });

  test.each([
    ...Object.entries(SOURCES),
    ['an ONNX file in int8', () => saved(base, { format: 'onnx', weights: 'int8' })],
    ['an ONNX file in int4', () => saved(base, { format: 'onnx', weights: 'int4' })],
  ])('changes nothing at first on %s, learns, and is saved', async (_, make) => {
    const source = await make();
    const adapter = lora(await importModel(source), { rank: RANK, targets: ['v_proj', 'mlp.down_proj'] });
    expect(Object.keys(adapter.params)).toHaveLength(8);
    const whole = { input_ids: tensor([IDS], undefined, 'int64') };
    expectCloseToScale(adapter.fn(adapter.params, whole).logits.read(), await logitsOf(source), 1e-4);

    const training = trainer(lossOf(adapter), adapter.params, adamW({ learningRate: 0.01 }));
    const losses = Array.from({ length: 30 }, () => training.step());
    expect(losses.at(-1)).toBeLessThan(losses[0] / 2);
    const to = join(folder({}), 'new', 'adapter');
    const files = await adapter.save(training.params, { to });
    expect(new Uint8Array(readFileSync(join(to, 'adapter_config.json')))).toEqual(files['adapter_config.json']);
    expectCloseToScale(await logitsOf(source, { adapter: to }), adapter.fn(training.params, whole).logits.read(), 1e-4);
  });

  test('adapts the products of any model', async () => {
    const [x, w] = [random.tensor([3, 8]), random.tensor([8, 5])];
    const nodes = [{ ...node('MatMul', ['x', 'w'], ['y']), name: '/head/dense/MatMul' }];
    const adapter = lora(await importModel(onnxModel({ nodes, inputs: { x }, outputs: ['y'], initializers: { w } })), {
      rank: 2,
      alpha: 2,
    });
    const [down, up] = [random.tensor([2, 8]), random.tensor([5, 2])];
    const params = { [nameOf('head.dense.weight', 'A')]: down, [nameOf('head.dense.weight', 'B')]: up };
    const wanted = ops.matMul(x, ops.add(w, ops.transpose(ops.matMul(up, down))));
    expectCloseToScale(adapter.fn(params, { x }).y.read(), wanted.read(), 1e-5);
  });

  test("takes onnxruntime-genai's packed projection for PyTorch's three", async () => {
    const [x, w] = [random.tensor([1, 3, 8]), random.tensor([8, 32])];
    const attend = (weights) =>
      onnxModel({
        nodes: [
          { ...node('MatMul', ['x', 'w'], ['qkv']), name: '/model/layers.0/attn/qkv_proj/MatMul' },
          node('com.microsoft.GroupQueryAttention', ['qkv', '', '', '', '', 'last', 'total'], ['y', 'k', 'v'], {
            num_heads: 2,
            kv_num_heads: 1,
          }),
        ],
        inputs: { x },
        outputs: ['y'],
        initializers: { w: weights, last: tensor(Int32Array.of(2)), total: tensor(3, [], 'int32') },
      });
    const adapter = lora(await importModel(attend(w)), { rank: 2, alpha: 2 });
    const params = {};
    const changes = Object.entries({ q: 16, k: 8, v: 8 }).map(([role, outputs]) => {
      const [down, up] = [random.tensor([2, 8]), random.tensor([outputs, 2])];
      const name = `model.layers.0.self_attn.${role}_proj.weight`;
      Object.assign(params, { [nameOf(name, 'A')]: down, [nameOf(name, 'B')]: up });
      return ops.transpose(ops.matMul(up, down));
    });
    const merged = attend(ops.add(w, ops.concat(...changes, { axis: 1 })).read());
    expectCloseToScale(
      adapter.fn(params, { x }).y.read(),
      (await withModel(merged, {}, (model) => model.run({ x }))).y,
      1e-5,
    );
  });

  test('names what is wrong with its arguments, and frees what it made', async () => {
    const model = await importModel(base);
    const before = await liveBytes();
    await expectFailure(() => lora(model, { targets: ['query'] }), 'invalid-input', /"query".*q_proj/);
    await expectFailure(() => lora(model, { rank: 0 }), 'invalid-input', /rank is 0/);
    await expectFailure(() => lora({}), 'invalid-input', /importModel/);
    const adapter = lora(model);
    await expectFailure(() => adapter.save({ to: 'x' }), 'invalid-input', /"to", which is no matrix/);
    adapter.dispose();
    await expectFailure(() => adapter.save(adapter.params), 'disposed', /adapter/);
    expect(await liveBytes()).toBeLessThanOrEqual(before);
  });
});
