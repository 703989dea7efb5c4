// ONNX decoders, in the layouts and with the caches that exporters give them.
import { join } from 'node:path';
import { loadGenerator } from 'weftnn/generate';
import { affine, expectFailure, withModel } from '../api/support.js';
import { decodeMessage, encodeMessage } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';
import { bytesOf, CONFIG, checkpoint, folders, promptFeeds, referenceGreedy, tokenizerFiles } from './tiny.js';

const folder = folders();
const prompt = bytesOf('Once upon a loom');
const beside = { ...tokenizerFiles(), 'config.json': JSON.stringify(CONFIG) };
const exportOf = (settings) =>
  withModel(folder(checkpoint({ 'config.json': JSON.stringify({ ...CONFIG, ...settings }) })), {}, (model) =>
    model.save({ format: 'onnx' }),
  );

async function answer(source) {
  const llm = await loadGenerator(source);
  await llm.complete([...prompt, ...prompt], { maxTokens: 1 });
  const { tokens } = await llm.complete(prompt, { maxTokens: 10, ignoreEos: true });
  await llm.dispose();
  return tokens;
}

test.each([
  ['model.onnx', ''],
  ['onnx/model.onnx', ''],
  ['onnx/model_q4.onnx', 'onnx/model_q4.onnx'],
])('%s finds the tokenizer of its folder', async (file, named) => {
  const dir = folder({ ...beside, [file]: await exportOf({}) });
  expect(await answer(join(dir, named))).toEqual(referenceGreedy(prompt, 10));
});

test("a model with sliding_window_cache gives onnxruntime's tokens for its window", async () => {
  const whole = await exportOf({ model_type: 'mistral', sliding_window: 5 });
  const ids = [...prompt];
  await withModel(whole, {}, async (model) => {
    while (ids.length < prompt.length + 10) {
      const last = (await runNative(whole, promptFeeds(model, [ids]))).logits.data.slice(-CONFIG.vocab_size);
      ids.push(last.indexOf(Math.max(...last)));
    }
  });
  const windowed = decodeMessage('ModelProto', whole);
  const { node: nodes, input, output } = windowed.graph;
  for (const { attribute } of nodes.filter(({ opType }) => opType === 'GroupQueryAttention')) {
    attribute.push({ name: 'sliding_window_cache', type: 2, i: 1 });
  }
  for (const { type } of [...input, ...output].filter(({ name }) => /^(past|present)/.test(name))) {
    type.tensorType.shape.dim[2] = { dimValue: 8 };
  }
  const dir = folder({ ...beside, 'model.onnx': encodeMessage('ModelProto', windowed) });
  expect(await answer(dir)).toEqual(ids.slice(prompt.length));
});

test('a model that is no decoder is refused', () =>
  expectFailure(loadGenerator(folder({ ...beside, 'model.onnx': affine })), 'unsupported', /no input "input_ids"/));
