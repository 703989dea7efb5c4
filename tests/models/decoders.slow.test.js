import { join } from 'node:path';
import { jest } from '@jest/globals';
import { loadGenerator } from 'weftnn/generate';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { loadWeft } from '../support/oracle.js';
import { onBoth, SETUP_TIMEOUT, using } from './both.js';
import { ensureModel } from './catalog.js';
import { carryOf, emptyCache, feedingBack, greedy } from './decoding.js';
import { proseTokens } from './feeds.js';

jest.setTimeout(SETUP_TIMEOUT);

const continueProse = (model, step, dir, count = 16) => greedy(model, step, proseTokens(readTokenizer(dir), 23), count);
const byHand = (model, dir) => continueProse(model, feedingBack(model), dir);

describe.each(['gpt2', 'smollm2-q4'])('%s', (name) => {
  test('chooses the same tokens as onnxruntime, from the same logits', async () => {
    expectCloseToScale(...(await onBoth(name, byHand)), 1e-4);
  });

  test('gives the same with its cache carried in the engine, and again after a reset', async () => {
    const dir = await ensureModel(name);
    await using(loadWeft(join(dir, 'model.onnx')), async (model) => {
      const expected = await byHand(model, dir);
      await using(model.stream({ carry: carryOf(model), initial: emptyCache(model) }), async (stream) => {
        const streamed = () => continueProse(model, (feeds) => stream.run(feeds), dir);
        expectCloseToScale(await streamed(), expected, 1e-5);
        await stream.reset();
        expectCloseToScale(await streamed(), expected, 1e-5);
      });
    });
  });

  test("gives onnxruntime's tokens through the generator, after any other text", async () => {
    const dir = await ensureModel(name);
    const [, expected] = await onBoth(name, byHand);
    const prompt = proseTokens(readTokenizer(dir), 23);
    await using(loadGenerator(dir), async (llm) => {
      await llm.complete([...prompt.slice(0, 9), ...prompt], { maxTokens: 2 });
      const { tokens, usage } = await llm.complete(prompt, { maxTokens: 16, temperature: 0, ignoreEos: true });
      expect([tokens, usage.cachedTokens]).toEqual([Array.from(expected.tokens.data, Number), 9]);
    });
  });
});

// Runtimes round activations to int8 each in their own way, so near ties may go either way and tokens are not compared.
test('smollm2-q4 with int8 activations stays near the logits of onnxruntime', async () => {
  const firstLogits = async (model, dir) => (await continueProse(model, feedingBack(model), dir, 1)).logits;
  expectCloseToScale(...(await onBoth('smollm2-q4', firstLogits, { file: 'model_int8_activations.onnx' })), 0.05);
});
