// Each family against transformers, and each type of weight against llama.cpp.
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { loadGenerator } from 'weftnn/generate';
import { withModel } from '../api/support.js';
import { SETUP_TIMEOUT } from '../models/both.js';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/oracle.js';
import { runTool } from './llama-cpp.js';
import { ensureFamilies, expectedOf } from './models.js';
import { folders, promptFeeds } from './tiny.js';

jest.setTimeout(SETUP_TIMEOUT);

const WITH_GGUF = 'llama llama-biases llama3 llama-linear qwen2 qwen3 gemma3 phi3 phi3-long llama-wide'.split(' ');
const FILES = [...WITH_GGUF, 'mistral', 'qwen2-windows', ...WITH_GGUF.map((name) => `${name}.gguf`)];
const TYPES = 'F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL'.split(' ');

const folder = folders();
let dir;
beforeAll(async () => {
  dir = await ensureFamilies();
});

const logitsOf = (source, ids, options = {}) =>
  withModel(source, options, async (model) => (await model.run(promptFeeds(model, [ids]))).logits);

const logitsOfExport = (source, ids) =>
  withModel(source, {}, async (model) => {
    return (await runNative(await model.save({ format: 'onnx' }), promptFeeds(model, [ids]))).logits;
  });

describe.each(FILES)('%s', (file) => {
  const expected = () => expectedOf(dir, file.replace('.gguf', ''));

  test('gives the logits of transformers', async () => {
    const { ids, logits } = expected();
    expectCloseToScale(await logitsOf(join(dir, file), ids), logits);
  });

  test('gives them in onnxruntime, once saved as ONNX', async () => {
    const { ids, logits } = expected();
    expectCloseToScale(await logitsOfExport(join(dir, file), ids), logits);
  });

  test.each(['float32', 'float16'])('generates the same tokens with a %s cache', async (kvCache) => {
    const { ids, greedy } = expected();
    const llm = await loadGenerator(join(dir, file), { kvCache });
    await llm.complete(ids, { maxTokens: 1 });
    const { tokens } = await llm.complete(ids.slice(0, 20), {
      maxTokens: greedy.length,
      temperature: 0,
      ignoreEos: true,
    });
    await llm.dispose();
    expect(tokens).toEqual(greedy);
  });
});

test.each(['weft', 'onnx'])(
  'a long rotary scaling, saved as %s, scores a text in chunks as transformers does',
  async (format) => {
    const { ids, logits } = expectedOf(dir, 'phi3-long');
    const saved = await withModel(join(dir, 'phi3-long'), {}, (model) => model.save({ format }));
    const llm = await loadGenerator(saved);
    const scores = await llm.score(ids);
    await llm.dispose();
    const size = logits.shape[2];
    for (const [i, score] of scores.entries()) {
      const row = logits.data.subarray(i * size, (i + 1) * size);
      expect(score).toBeCloseTo(row[ids[i + 1]] - Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0)), 3);
    }
  },
);

test.each(TYPES)('%s has the weights that llama.cpp reads from it', async (type) => {
  const { ids } = expectedOf(dir, 'llama-wide');
  const [narrow, wide] = ['narrow.gguf', 'wide.gguf'].map((name) => join(folder({}), name));
  await runTool('llama-quantize', ['--pure', join(dir, 'llama-wide.gguf'), narrow, type]);
  await runTool('llama-quantize', ['--allow-requantize', '--pure', narrow, wide, 'F32']);
  const expected = await logitsOf(wide, ids);
  // The export does not round activations, so it shows the weights exactly.
  expectCloseToScale(await logitsOfExport(narrow, ids), expected);
  // Without relaxed SIMD they are rounded to 16 bits, and with it to 8, which is 256 times as coarse.
  const distance = ({ data }) => Math.hypot(...data.map((x, i) => x - expected.data[i])) / Math.hypot(...expected.data);
  expect(distance(await logitsOf(narrow, ids, { binary: 'plain' }))).toBeLessThan(2e-4);
  expect(distance(await logitsOf(narrow, ids))).toBeLessThan(type.includes('Q') ? 256 * 2e-4 : 2e-4);
});

test("llama.cpp's split files are read", async () => {
  const { ids, logits } = expectedOf(dir, 'gemma3');
  const split = folder({});
  await runTool('llama-gguf-split', ['--split-max-tensors', '30', join(dir, 'gemma3.gguf'), join(split, 'part')]);
  expectCloseToScale(await logitsOf(split, ids), logits);
});
