// GGUF files and checkpoints are ordinary graphs.
import { openAsBlob } from 'node:fs';
import { join } from 'node:path';
import { load } from 'weftnn';
import { loadGenerator } from 'weftnn/generate';
import { importModel } from 'weftnn/ops';
import { expectFailure, liveBytes, withModel } from '../api/support.js';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/oracle.js';
import * as tiny from './tiny.js';

const { CONFIG, GGUF_KEYS, WEIGHTS, checkpoint, gguf, ggufTensors, promptFeeds, safetensors } = tiny;
const folder = tiny.folders();
const ids = tiny.bytesOf('a warp and a weft');
const logitsOf = (tokens) => ({
  dtype: 'float32',
  shape: [1, tokens.length, CONFIG.vocab_size],
  data: Float32Array.from(tiny.referenceLogits(tokens).flat()),
});
const expected = logitsOf(ids);
const run = (source, options = {}) =>
  withModel(source, options, async (model) => (await model.run(promptFeeds(model, [ids]))).logits);
const withConfig = (changes) => folder(checkpoint({ 'config.json': JSON.stringify({ ...CONFIG, ...changes }) }));
const withWeights = (bytes) => folder(checkpoint({ 'model.safetensors': bytes }));

function sharded(changes = {}) {
  const shardOf = (i) => `model-0000${1 + (i % 2)}-of-00002.safetensors`;
  const weightMap = Object.fromEntries(WEIGHTS.map(({ name }, i) => [name, shardOf(i)]));
  const shards = [0, 1].map((shard) => [shardOf(shard), safetensors(WEIGHTS.filter((_, i) => i % 2 === shard))]);
  const index = { 'model.safetensors.index.json': JSON.stringify({ weight_map: weightMap }) };
  return folder(checkpoint({ 'model.safetensors': undefined, ...index, ...Object.fromEntries(shards), ...changes }));
}

function splitFiles() {
  const tensors = ggufTensors();
  const split = (no) => ({ 'split.no': no, 'split.count': 2, 'split.tensors.count': tensors.length });
  return {
    'tiny-00001-of-00002.gguf': gguf({ ...GGUF_KEYS, ...split(0) }, tensors.slice(0, 5)),
    'tiny-00002-of-00002.gguf': gguf(split(1), tensors.slice(5)),
  };
}

async function asFiles(files) {
  const dir = folder(files);
  return Promise.all(Object.keys(files).map(async (name) => new File([await openAsBlob(join(dir, name))], name)));
}

test.each([
  ['a checkpoint', () => folder(checkpoint())],
  ["a checkpoint's config.json", () => join(folder(checkpoint()), 'config.json')],
  ['a float16 checkpoint', () => withWeights(safetensors(WEIGHTS, 'F16'))],
  ['a bfloat16 checkpoint', () => withWeights(safetensors(WEIGHTS, 'BF16'))],
  [
    'a tied matrix under the name of the output',
    () => withWeights(safetensors(WEIGHTS.with(0, { ...WEIGHTS[0], name: 'lm_head.weight' }))),
  ],
  ['a sharded checkpoint', sharded],
  ['a checkpoint as a list of files', () => asFiles(checkpoint())],
  [
    'a config.json with a byte order mark and CRLF',
    () => folder(checkpoint({ 'config.json': `\ufeff${JSON.stringify(CONFIG, null, 2).replaceAll('\n', '\r\n')}` })),
  ],
  ['the bytes of a GGUF file', () => gguf()],
  ['a folder with a GGUF file', () => folder({ 'tiny.gguf': gguf() })],
  ['a split GGUF file', () => join(folder(splitFiles()), 'tiny-00001-of-00002.gguf')],
  ['a split GGUF file as a list of files', () => asFiles(splitFiles())],
])('%s gives the logits of plain loops', async (_, source) => {
  expectCloseToScale(await run(await source()), expected);
});

test('quantised weights differ only by the rounding of the activations', async () => {
  expectCloseToScale(await run(gguf(GGUF_KEYS, ggufTensors(true))), expected, 0.05);
});

test('a batch may be padded on the left', () =>
  withModel(gguf(), {}, async (model) => {
    const short = ids.slice(5);
    const mask = [ids.map(() => 1), ids.map((_, i) => (i < 5 ? 0 : 1))];
    const { logits } = await model.run(promptFeeds(model, [ids, [0, 0, 0, 0, 0, ...short]], mask));
    const rows = (first, count) => ({
      dtype: 'float32',
      shape: [1, count, CONFIG.vocab_size],
      data: logits.data.slice(first * CONFIG.vocab_size, (first + count) * CONFIG.vocab_size),
    });
    expectCloseToScale(rows(0, ids.length), expected);
    expectCloseToScale(rows(ids.length + 5, short.length), logitsOf(short));
  }));

describe.each([
  ['checkpoint', () => folder(checkpoint()), 1e-4],
  ['quantised GGUF file', () => gguf(GGUF_KEYS, ggufTensors(true)), 0.05],
])('a %s', (_, source, tolerance) => {
  test('is saved as ONNX that onnxruntime runs', () =>
    withModel(source(), {}, async (model) => {
      const { logits } = await runNative(await model.save({ format: 'onnx' }), promptFeeds(model, [ids]));
      expectCloseToScale(logits, expected, tolerance);
    }));

  test('is saved as .weft with its tokenizer and template', async () => {
    const answer = async (from) => {
      const llm = await loadGenerator(from);
      const { text } = await llm.complete([{ role: 'user', content: 'Hi' }], { maxTokens: 8 });
      await llm.dispose();
      return text;
    };
    const saved = await withModel(source(), {}, (model) => model.save({ format: 'weft' }));
    expect(await answer(saved)).toBe(await answer(source()));
  });

  test('is imported as a function', async () => {
    const feeds = await withModel(source(), {}, (model) => promptFeeds(model, [ids]));
    const imported = await importModel(source());
    const { logits } = imported.fn(imported.params, feeds);
    expectCloseToScale(logits.read(), expected, tolerance);
  });
});

const damaged = (bytes, edit) => {
  const copy = Buffer.from(bytes);
  edit(copy);
  return copy;
};
const withTensor = (changes) => gguf(GGUF_KEYS, ggufTensors().with(2, { ...ggufTensors()[2], ...changes }));
const withEntry = (changes) =>
  withWeights(safetensors(WEIGHTS, 'F32', (header) => Object.assign(header[WEIGHTS[2].name], changes)));
const withKeys = (changes) => gguf({ ...GGUF_KEYS, ...changes });
const without = (files, name) => Object.fromEntries(Object.entries(files).filter(([other]) => other !== name));

test.each([
  ['an unknown family', () => withConfig({ model_type: 'mamba' }), 'unsupported', /"mamba"/],
  ['an unknown GGUF family', () => withKeys({ 'general.architecture': 'rwkv6' }), 'unsupported', /"rwkv6"/],
  ['an unknown activation', () => withConfig({ hidden_act: 'relu2' }), 'unsupported', /relu2/],
  ['an unknown setting', () => withConfig({ attn_logit_softcapping: 50 }), 'unsupported', /softcapping/],
  ['an unknown GGUF setting', () => withKeys({ 'llama.expert_count': 8 }), 'unsupported', /expert_count/],
  ['an unknown rotary scaling', () => withConfig({ rope_scaling: { type: 'dynamic' } }), 'unsupported', /dynamic/],
  ['an unknown tensor type', () => withTensor({ type: 16 }), 'unsupported', /attn_q.*IQ2_XXS/],
  ['an unknown safetensors type', () => withEntry({ dtype: 'F8_E4M3' }), 'unsupported', /q_proj.*F8_E4M3/],
  ['settings that the weights belie', () => withConfig({ intermediate_size: 64 }), 'invalid-model', /gate_proj/],
  ['more layers than the settings say', () => withConfig({ num_hidden_layers: 1 }), 'unsupported', /layers\.1/],
  ['a billion layers', () => withConfig({ num_hidden_layers: 1e9 }), 'invalid-model', /num_hidden_layers/],
  ['a missing weight', () => withWeights(safetensors(WEIGHTS.slice(0, -1))), 'invalid-model', /norm.* is missing/],
  ['a truncated header', () => gguf().subarray(0, 900), 'invalid-model', /truncated|damaged/],
  ['a truncated GGUF file', () => gguf().subarray(0, -100), 'invalid-model', /truncated/],
  ['truncated safetensors', () => withWeights(safetensors().subarray(0, -100)), 'invalid-model', /truncated/],
  ['a lying count', () => damaged(gguf(), (bytes) => bytes.fill(127, 8, 16)), 'invalid-model', /claims/],
  ['a lying shape', () => withTensor({ shape: [2 ** 30, 64] }), 'invalid-model', /attn_q/],
  ['weights that overlap', () => withTensor({ offset: 0 }), 'invalid-model', /overlaps/],
  ['lying offsets', () => withEntry({ data_offsets: [8, 0] }), 'invalid-model', /q_proj/],
  ['a Git LFS pointer', () => withWeights('version https://git-lfs.github.com/spec/v1\n'), 'invalid-model', /LFS/],
  ['no weights', () => withWeights(undefined), 'unsupported', /model\.safetensors/],
  ['a missing shard', () => sharded({ 'model-00002-of-00002.safetensors': undefined }), 'io', /00002-of-00002/],
  ['a missing split', () => folder(without(splitFiles(), 'tiny-00002-of-00002.gguf')), 'io', /00002-of-00002/],
  ['a later split', () => splitFiles()['tiny-00002-of-00002.gguf'], 'invalid-model', /00001-of-00002/],
  ['two models in a folder', () => folder({ 'a.gguf': gguf(), 'b.gguf': gguf() }), 'invalid-input', /a.gguf, b.gguf/],
])('%s is refused by name, and nothing is left behind', async (_, source, code, message) => {
  await run(gguf());
  const before = await liveBytes();
  await expectFailure(load(source()), code, message);
  expect(await liveBytes()).toBe(before);
});

test.each([
  ['a checkpoint', () => folder(checkpoint({ 'tokenizer.json': undefined })), 'io', /tokenizer\.json/],
  ['a damaged file', () => folder(checkpoint({ 'tokenizer.json': '{"model' })), 'invalid-model', /tokenizer\.json/],
  ['a GGUF file', () => withKeys({ 'tokenizer.ggml.tokens': undefined }), 'invalid-model', /ggml\.tokens/],
  ['an unknown kind', () => withKeys({ 'tokenizer.ggml.pre': 'novel' }), 'unsupported', /"novel"/],
])('a generator needs a tokenizer: %s', (_, source, code, message) =>
  expectFailure(loadGenerator(source()), code, message),
);
