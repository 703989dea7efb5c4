// Makes the work of a row: the path of a model, and its feeds.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { ensureModel } from '../../tests/models/catalog.js';
import { emptyCache, nextCache, tokenFeeds } from '../../tests/models/decoding.js';
import { proseTokens } from '../../tests/models/feeds.js';
import { loadNative, runNative } from '../../tests/support/native.js';
import { model, node } from '../../tests/support/onnx.js';
import { rng } from '../../tests/support/random.js';
import { asNearTo } from './checks.js';

/** `build(random)` gives the fields of a model whose inputs are also its feeds. */
export function synthetic(name, build) {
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

export function real(name, feedsOf, file = 'model.onnx') {
  return async () => {
    const dir = await ensureModel(name);
    const path = join(dir, file);
    return { path, feeds: await feedsOf(dir, path) };
  };
}

/** The dynamic int8 version of a float model, with a check against that model. */
export function quantized(name, feedsOf) {
  return async () => {
    const work = await real(`${name}-int8`, feedsOf)();
    const unquantized = await runNative(join(await ensureModel(name), 'model.onnx'), work.feeds);
    return { ...work, check: asNearTo(unquantized) };
  };
}

/** Feeds that give a decoder `count` tokens, with the `past` before them in its cache. */
export function decoderFeeds(past, count) {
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

export const matMul = (random) => ({
  nodes: [node('MatMul', ['a', 'b'], ['y'])],
  inputs: { a: random.tensor([512, 1024]) },
  initializers: { b: random.tensor([1024, 1024]) },
  outputs: { y: { dtype: 'float32', shape: [512, 1024] } },
});

export const addRelu = (random) => ({
  nodes: [node('Add', ['x', 'b'], ['sum']), node('Relu', ['sum'], ['y'])],
  inputs: { x: random.tensor([1, 16]) },
  initializers: { b: random.tensor([16]) },
  outputs: { y: { dtype: 'float32', shape: [1, 16] } },
});

/** The same, with both operands as feeds, as the arguments of a function are. */
export function addReluOfFeeds(random) {
  const { inputs, initializers, ...rest } = addRelu(random);
  return { ...rest, inputs: { ...inputs, ...initializers } };
}
