import { loadGenerator } from 'weftnn/generate';
import { expectFailure, withModel } from '../api/support.js';
import * as tiny from '../generate/tiny.js';
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { callsOf, gpuBytes, leftToCpu, onBareDevice } from './support.js';

const { CONFIG, GGUF_KEYS, WEIGHTS, bytesOf, checkpoint, gguf, ggufTensors, safetensors } = tiny;
const onGpu = onBareDevice();
const folder = tiny.folders();
const prompt = bytesOf('Once upon a loom');
const greedy = tiny.referenceGreedy(prompt, 12);
const endless = { ignoreEos: true };

async function withGenerator(source, options, body) {
  const llm = await loadGenerator(source, options);
  try {
    return await body(llm);
  } finally {
    await llm.dispose();
  }
}

afterAll(async () => expect(await gpuBytes()).toBe(0));

test.each([
  ['a float32 checkpoint', () => folder(checkpoint())],
  ['a bfloat16 checkpoint', () => folder(checkpoint({ 'model.safetensors': safetensors(WEIGHTS, 'BF16') }))],
  ['a Q8_0 GGUF file', () => gguf(GGUF_KEYS, ggufTensors(true))],
])('%s runs wholly on the GPU, and gives the tokens of plain loops', async (_, source) => {
  await withModel(source(), onGpu, async (model) => expect(await leftToCpu(model)).toEqual([]));
  await withGenerator(source(), onGpu, async (llm) => {
    expect((await llm.complete(prompt, { maxTokens: 12, ...endless })).tokens).toEqual(greedy);
    const again = await llm.complete([...prompt, ...greedy.slice(0, 4)], { maxTokens: 8, ...endless });
    expect(again.tokens).toEqual(greedy.slice(4));
    expect(again.usage.cachedTokens).toBeGreaterThan(prompt.length);
  });
});

test('a float16 cache takes half the room, and rounds as on the CPU', async () => {
  // Long enough for the cache to move to a larger buffer.
  const text = bytesOf('the warp, the weft. '.repeat(20));
  const read = (options) =>
    withGenerator(gguf(), options, async (llm) => {
      const scores = tensorOf(await llm.score(text));
      const { tokens } = await llm.complete(text, { maxTokens: 12, ...endless });
      return { scores, tokens, bytes: await gpuBytes() };
    });
  const [halves, floats] = [await read({ ...onGpu, kvCache: 'float16' }), await read(onGpu)];
  const onCpu = await read({ kvCache: 'float16' });
  expect(halves.tokens).toEqual(onCpu.tokens);
  const distance = ({ scores }) => Math.hypot(...scores.data.map((score, i) => score - onCpu.scores.data[i]));
  expect(distance(halves)).toBeLessThan(distance(floats) / 4);
  const { num_hidden_layers: layers, num_key_value_heads: heads, hidden_size, num_attention_heads } = CONFIG;
  const elements = 2 * layers * heads * text.length * (hidden_size / num_attention_heads);
  expect(floats.bytes - halves.bytes).toBeGreaterThanOrEqual(2 * elements);
});

describe('beside the CPU', () => {
  let llm;
  let onCpu;
  beforeAll(async () => {
    [llm, onCpu] = [await loadGenerator(gguf(), onGpu), await loadGenerator(gguf())];
  });
  afterAll(() => Promise.all([llm.dispose(), onCpu.dispose()]));

  test.each([
    { temperature: 1 },
    { temperature: 3, topK: 5 },
    { temperature: 2, topP: 0.7 },
    { temperature: 0.2, topP: 0.99 },
    { temperature: 4, topK: 40, topP: 0.5, minP: 0.3 },
    { temperature: 2, minP: 0.1 },
    { temperature: 0, repetitionPenalty: 1.7 },
    { temperature: 1, topK: 1000, logitBias: { 70: 4, [greedy[1]]: -Infinity } },
    // Such a bias swallows the logit, so these are ties.
    { temperature: 1, topK: 3, logitBias: Object.fromEntries([9, 50, 100, 200, 260].map((token) => [token, 1e12])) },
    { temperature: 1, schema: { type: 'array', items: { type: 'integer' } } },
  ])('a seed gives the same tokens with %j', async (settings) => {
    for (const seed of [1, 2]) {
      const options = { maxTokens: 20, seed, ...endless, ...settings };
      expect((await llm.complete(prompt, options)).tokens).toEqual((await onCpu.complete(prompt, options)).tokens);
    }
  });

  test('scores agree, across chunks and as the cache moves', async () => {
    const text = bytesOf('the warp, the weft. '.repeat(20));
    expectClose(tensorOf(await llm.score(text)), tensorOf(await onCpu.score(text)), { atol: 1e-4 });
  });

  test('a token sends little, and gets only itself back', async () => {
    const { device } = onGpu;
    const pieces = llm.generate(prompt, { maxTokens: 9, temperature: 1, topP: 0.9, ...endless });
    const copies = [];
    const create = device.createCommandEncoder.bind(device);
    device.createCommandEncoder = () => {
      const encoder = create();
      const copy = encoder.copyBufferToBuffer.bind(encoder);
      return Object.assign(encoder, { copyBufferToBuffer: (...args) => copies.push(args.at(-1)) && copy(...args) });
    };
    const made = await callsOf(device, 'createShaderModule', () => Array.fromAsync(pieces));
    delete device.createCommandEncoder;
    expect(made).toEqual([]);
    expect(copies.filter((bytes) => bytes !== 4 * CONFIG.vocab_size)).toEqual(Array(8).fill(4));
  });
});

test('logits that turn to NaN are an error', () => {
  const poisoned = WEIGHTS[0].data.map((value, i) =>
    Math.floor(i / CONFIG.hidden_size) === greedy[0] ? Number.NaN : value,
  );
  const weights = [{ ...WEIGHTS[0], data: poisoned }, ...WEIGHTS.slice(1), { ...WEIGHTS[0], name: 'lm_head.weight' }];
  const config = JSON.stringify({ ...CONFIG, tie_word_embeddings: false });
  const source = folder(checkpoint({ 'config.json': config, 'model.safetensors': safetensors(weights) }));
  const fresh = prompt.filter((token) => token !== greedy[0]);
  return withGenerator(source, onGpu, async (llm) => {
    const options = { logitBias: { [greedy[0]]: 1e6 }, ...endless };
    expect((await llm.complete(fresh, { ...options, maxTokens: 1 })).tokens).toEqual([greedy[0]]);
    await expectFailure(llm.complete(fresh, { ...options, maxTokens: 2 }), 'operator-failed', /NaN/);
  });
});
