import { join } from 'node:path';
import { jest } from '@jest/globals';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';
import { runNative, runWeft } from '../support/oracle.js';
import { onBoth, SETUP_TIMEOUT } from './both.js';
import { ensureModel } from './catalog.js';
import { feedingBack, greedy } from './decoding.js';
import { int64, kokoroFeeds, piperFeeds, savedTensor, speech } from './feeds.js';
import { expectSameSound } from './sound.js';

jest.setTimeout(SETUP_TIMEOUT);

test('piper speaks the same waveform as onnxruntime', async () => {
  expectCloseToScale(...(await onBoth('piper', (model, dir) => model.run(piperFeeds(dir)))), 1e-3);
});

describe('kokoro', () => {
  async function speak(run, name) {
    const dir = await ensureModel(name);
    return (await run(join(dir, 'model.onnx'), await kokoroFeeds(dir))).waveform.data;
  }

  test.each([
    ['kokoro', 'kokoro'],
    ['kokoro-float16', 'kokoro'],
    ['kokoro-int8', 'kokoro-int8'],
    ['kokoro-int8-float16', 'kokoro-int8'],
  ])('%s sounds as %s does on onnxruntime', async (name, reference) => {
    expectSameSound(await speak(runWeft, name), await speak(runNative, reference));
  });
});

test("whisper-tiny's encoder and merged decoder transcribe as onnxruntime does", async () => {
  const encode = (model, dir) => model.run({ input_features: savedTensor(dir, 'features') });
  const encoded = await onBoth('whisper-tiny', encode, { file: 'encoder_model.onnx' });
  expectCloseToScale(...encoded, 1e-3);

  const tokenizer = readTokenizer(await ensureModel('whisper-tiny'));
  const prompt = tokenizer.encode('<|startoftranscript|><|en|><|transcribe|><|notimestamps|>', {
    add_special_tokens: false,
  }).ids;
  const decode = (model) =>
    greedy(model, feedingBack(model, { encoder_hidden_states: encoded[1].last_hidden_state }), prompt, 14);
  const [actual, expected] = await onBoth('whisper-tiny', decode, { file: 'decoder_model_merged.onnx' });
  expectCloseToScale(actual, expected, 1e-4);
  expect(tokenizer.decode(Array.from(actual.tokens.data, Number))).toMatch(/weather is very nice today/);
});

// The model has a branch for each sample rate. A window is 32 ms of new samples after 4 ms of old ones.
test.each([16000, 8000])('silero-vad finds speech where onnxruntime does, at %d Hz', async (rate) => {
  const samples = (await speech(await ensureModel('piper'))).filter((_, i) => i % (16000 / rate) === 0);
  const [hop, size] = [(rate * 32) / 1000, (rate * 36) / 1000];
  const [actual, expected] = await onBoth('silero-vad', async (model) => {
    const probabilities = [];
    let state = tensorOf(new Float32Array(256), [2, 1, 128]);
    for (let start = 0; start + size <= samples.length; start += hop) {
      const input = tensorOf(samples.subarray(start, start + size), [1, size]);
      const { output, stateN } = await model.run({ input, state, sr: int64([rate], []) });
      probabilities.push(output.data[0]);
      state = stateN;
    }
    return tensorOf(probabilities);
  });
  expectClose(actual, expected, { rtol: 0, atol: 1e-4 });
  expect(actual.data[0]).toBeLessThan(0.5);
  expect(Math.max(...actual.data)).toBeGreaterThan(0.9);
});
