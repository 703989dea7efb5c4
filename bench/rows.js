// What the benchmark runs. `prepare` gives a model's path and its feeds; `target` is the speed over onnxruntime-web
// that we aim for on one thread; outputs must agree with native onnxruntime's within `tolerance` of their scale.
// LiteRT.js runs the rows marked `tflite`.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTokenizer } from '../examples/tokenizer.mjs';
import { cached } from '../scripts/cache.mjs';
import { ensureModel } from '../tests/models/catalog.js';
import { emptyCache, nextCache, tokenFeeds } from '../tests/models/decoding.js';
import { encoderFeeds, photographs, piperFeeds, proseTokens, savedTensor } from '../tests/models/feeds.js';
import { loadNative } from '../tests/support/native.js';
import { model, node } from '../tests/support/onnx.js';
import { rng } from '../tests/support/random.js';

/** `build(random)` gives the fields of a model whose inputs are also its feeds. */
function synthetic(name, build) {
  return async () => {
    const fields = build(rng(1));
    const bytes = model({ opset: 17, irVersion: 8, ...fields });
    const dir = await cached(join('models', name), createHash('sha256').update(bytes).digest('hex'), async (target) => {
      mkdirSync(target, { recursive: true });
      writeFileSync(join(target, 'model.onnx'), bytes);
    });
    return { path: join(dir, 'model.onnx'), feeds: fields.inputs };
  };
}

function real(name, feedsOf, file = 'model.onnx') {
  return async () => {
    const dir = await ensureModel(name);
    const path = join(dir, file);
    return { path, feeds: await feedsOf(dir, path) };
  };
}

/** Feeds that give a decoder `count` tokens, with the `past` before them in its cache. */
function decoderFeeds(past, count) {
  return async (dir, path) => {
    const ids = proseTokens(readTokenizer(dir), past + count);
    const decoder = await loadNative(path);
    let cache = emptyCache(decoder);
    if (past > 0)
      cache = nextCache(decoder, await decoder.run({ ...tokenFeeds(decoder, ids.slice(0, past), 0), ...cache }));
    await decoder.dispose();
    return { ...tokenFeeds(decoder, ids.slice(past), past), ...cache };
  };
}

const matMul = (random) => ({
  nodes: [node('MatMul', ['a', 'b'], ['y'])],
  inputs: { a: random.tensor([512, 1024]) },
  initializers: { b: random.tensor([1024, 1024]) },
  outputs: { y: { dtype: 'float32', shape: [512, 1024] } },
});

const addRelu = (random) => ({
  nodes: [node('Add', ['x', 'b'], ['sum']), node('Relu', ['sum'], ['y'])],
  inputs: { x: random.tensor([1, 16]) },
  initializers: { b: random.tensor([16]) },
  outputs: { y: { dtype: 'float32', shape: [1, 16] } },
});

const photograph = (dir) => photographs(dir, 1);
const passage = (dir) => encoderFeeds(dir, 1, 128);

// Where activations are rounded to 8 bits, a difference in the last bit of one moves it a whole step, and that spreads.
const ROUNDED_ACTIVATIONS = 0.1;

export const ROWS = [
  {
    id: 'matmul',
    title: 'float MatMul 512×1024×1024',
    target: 1.7,
    tflite: true,
    prepare: synthetic('matmul', matMul),
  },
  { id: 'resnet50', title: 'ResNet-50', target: 2, tflite: true, prepare: real('resnet50', photograph) },
  { id: 'mobilenetv2', title: 'MobileNetV2', target: 2.2, tflite: true, prepare: real('mobilenetv2', photograph) },
  { id: 'minilm-float', title: 'MiniLM, 128 tokens', target: 1.7, prepare: real('minilm', passage) },
  {
    id: 'minilm-int8',
    title: 'MiniLM, dynamic int8',
    target: 1.3,
    tolerance: ROUNDED_ACTIVATIONS,
    prepare: real('minilm-int8', passage),
  },
  {
    id: 'q4-token',
    title: '4-bit SmolLM2, one token',
    target: 15,
    tolerance: 1e-3,
    prepare: real('smollm2-q4', decoderFeeds(64, 1)),
  },
  {
    id: 'q4-prompt',
    title: '4-bit SmolLM2, 64-token prompt',
    target: 4,
    tolerance: 1e-3,
    prepare: real('smollm2-q4', decoderFeeds(0, 64)),
  },
  { id: 'overhead', title: 'two operators (call overhead)', target: 2, prepare: synthetic('add-relu', addRelu) },
  { id: 'vit', title: 'ViT-B/16', target: 1.5, prepare: real('vit', photograph) },
  {
    id: 'distilbert',
    title: 'DistilBERT, 128 tokens',
    target: 1.5,
    prepare: real('distilbert', (dir) => encoderFeeds(dir, 1, 128, { tokenTypes: false })),
  },
  {
    id: 'whisper',
    title: 'Whisper-tiny encoder',
    target: 1.5,
    tolerance: 1e-3,
    prepare: real('whisper-tiny', (dir) => ({ input_features: savedTensor(dir, 'features') }), 'encoder_model.onnx'),
  },
  { id: 'piper', title: 'Piper, one sentence', target: 1.5, tolerance: 1e-3, prepare: real('piper', piperFeeds) },
].map((row) => ({ tolerance: 1e-4, ...row }));
