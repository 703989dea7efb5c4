// Real models on the GPU, against onnxruntime and transformers.
import { closeSync, ftruncateSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { loadGenerator } from 'weftnn/generate';
import { floats, liveBytes } from '../api/support.js';
import { runTool } from '../generate/llama-cpp.js';
import { ensureFamilies, expectedOf } from '../generate/models.js';
import { folders, promptFeeds } from '../generate/tiny.js';
import { SETUP_TIMEOUT } from '../models/both.js';
import { ensureModel } from '../models/catalog.js';
import { emptyCache } from '../models/decoding.js';
import { encoderFeeds, int64, kokoroFeeds, photographs, piperFeeds, savedTensor } from '../models/feeds.js';
import { expectSameSound } from '../models/sound.js';
import { withModel } from '../passes/expressions.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { graph, node, model as onnxModel, tensorOf } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { gpuBytes, leftToCpu, onBareDevice, tripsOf } from './support.js';

jest.setTimeout(SETUP_TIMEOUT);
const onGpu = onBareDevice();
const onSoftware = onBareDevice('software');
const folder = folders();

const photograph = (dir) => photographs(dir, 1);
const texts = (tokenTypes) => (dir) => encoderFeeds(dir, 2, 21, { tokenTypes });
const prompt = (_, model) => {
  const all = {
    input_ids: int64([464, 1468, 1657, 4803, 318], [1, 5]),
    attention_mask: int64([1, 1, 1, 1, 1], [1, 5]),
    position_ids: int64([0, 1, 2, 3, 4], [1, 5]),
    ...emptyCache(model),
  };
  return Object.fromEntries(model.inputs.map(({ name }) => [name, all[name]]));
};
const chirp = () => ({
  input: tensorOf(
    Float32Array.from({ length: 576 }, (_, i) => Math.sin(i * i * 1e-3) / 3),
    [1, 576],
  ),
  state: tensorOf(new Float32Array(256), [2, 1, 128]),
  sr: int64([16000], []),
});

// The tolerances are those of the same models on the CPU.
test.each(
  [
    ['minilm', texts(true), 1e-4],
    ['minilm-fused', texts(true), 1e-4],
    ['minilm-float16', texts(true), 1e-2],
    ['minilm-int8', texts(true), 0.1],
    ['distilbert', texts(false), 1e-4],
    ['distilbert-dynamo', texts(false), 1e-4],
    ['t5-encoder', texts(false), 1e-4],
    ['resnet50', photograph, 1e-4],
    ['mobilenetv2', photograph, 1e-4],
    ['mobilenetv2-dynamo', photograph, 1e-4],
    ['vit', photograph, 1e-4],
    ['detr', (dir) => ({ x: savedTensor(dir, 'x') }), 1e-4],
    ['gpt2', prompt, 1e-4],
    ['smollm2-q4', prompt, 1e-4],
    ['silero-vad', chirp, 1e-4],
    ['whisper-tiny', (dir) => ({ input_features: savedTensor(dir, 'features') }), 1e-3, 'encoder_model.onnx'],
  ].map(([name, feedsOf, tolerance, file = 'model.onnx']) => [name, feedsOf, tolerance, file]),
)('%s agrees with onnxruntime, with no trip to the CPU', async (name, feedsOf, tolerance, file) => {
  const dir = await ensureModel(name);
  await withModel(join(dir, file), onGpu, async (model) => {
    const feeds = feedsOf(dir, model);
    expectCloseToScale(await model.run(feeds), await runNative(join(dir, file), feeds), tolerance);
    expect(await tripsOf(model)).toEqual([]);
  });
});

// The length of speech depends on the predicted durations, so those must come back.
test('piper speaks the waveform of onnxruntime', async () => {
  const dir = await ensureModel('piper');
  const [file, feeds] = [join(dir, 'model.onnx'), piperFeeds(dir)];
  await withModel(file, onGpu, async (model) =>
    expectCloseToScale(await model.run(feeds), await runNative(file, feeds), 1e-3),
  );
});

test('kokoro sounds as on onnxruntime', async () => {
  const dir = await ensureModel('kokoro');
  const [file, feeds] = [join(dir, 'model.onnx'), await kokoroFeeds(dir)];
  await withModel(file, onGpu, async (model) => {
    expect(await tripsOf(model)).toEqual(['Cast']);
    expectSameSound((await model.run(feeds)).waveform.data, (await runNative(file, feeds)).waveform.data);
  });
});

describe('decoders', () => {
  let dir;
  beforeAll(async () => {
    dir = await ensureFamilies();
  });
  const logitsOf = (source, ids, options) =>
    withModel(source, options, async (model) => {
      if (options.device) expect([await leftToCpu(model), await tripsOf(model)]).toEqual([[], []]);
      return (await model.run(promptFeeds(model, [ids]))).logits;
    });

  const FAMILIES = 'llama-biases llama3 mistral qwen2-windows qwen3 gemma3 phi3 phi3-long';
  test.each(`${FAMILIES} llama.gguf qwen2.gguf gemma3.gguf phi3.gguf`.split(' '))(
    '%s gives the logits and the tokens of transformers',
    async (file) => {
      const { ids, logits, greedy } = expectedOf(dir, file.replace('.gguf', ''));
      expectCloseToScale(await logitsOf(join(dir, file), ids, onGpu), logits);
      const llm = await loadGenerator(join(dir, file), onGpu);
      const { tokens } = await llm.complete(ids.slice(0, 20), {
        maxTokens: greedy.length,
        temperature: 0,
        ignoreEos: true,
      });
      await llm.dispose();
      expect(tokens).toEqual(greedy);
    },
  );

  test.each('F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL'.split(' '))(
    '%s has the weights that llama.cpp reads from it',
    async (type) => {
      const { ids } = expectedOf(dir, 'llama-wide');
      const [narrow, wide] = ['narrow.gguf', 'wide.gguf'].map((name) => join(folder({}), name));
      await runTool('llama-quantize', ['--pure', join(dir, 'llama-wide.gguf'), narrow, type]);
      await runTool('llama-quantize', ['--allow-requantize', '--pure', narrow, wide, 'F32']);
      for (const tokens of [ids, ids.slice(0, 2)]) {
        const expected = await logitsOf(wide, tokens, {});
        for (const options of [onGpu, onSoftware])
          expectCloseToScale(await logitsOf(narrow, tokens, options), expected);
      }
    },
  );
});

test('a model above 4 GiB loads', async () => {
  const [count, rows, length] = [23, 12288, 4096];
  const tableBytes = 4 * rows * length;
  const names = Array.from({ length: count }, (_, i) => `table${i}`);
  const main = graph({
    nodes: [
      ...names.map((name) => node('Gather', [name, 'id'], `${name}_row`)),
      node(
        'Concat',
        names.map((name) => `${name}_row`),
        'y',
        { axis: 0 },
      ),
    ],
    inputs: { id: { dtype: 'int64', shape: [1] } },
    outputs: { y: floats(count, length) },
  });
  main.initializer = names.map((name, i) => ({
    name,
    dims: [rows, length],
    dataType: 1,
    dataLocation: 1,
    externalData: Object.entries({ location: 'w.bin', offset: i * tableBytes, length: tableBytes }).map(
      ([key, value]) => ({ key, value: String(value) }),
    ),
  }));
  const dir = folder({ 'model.onnx': onnxModel({ graph: main }) });
  // A sparse file, in which only the last row of each table is written.
  const lastRows = rng(1).tensor([count, length]);
  const file = openSync(join(dir, 'w.bin'), 'w');
  ftruncateSync(file, count * tableBytes);
  for (let i = 0; i < count; i++)
    writeSync(file, lastRows.data, 4 * length * i, 4 * length, (i + 1) * tableBytes - 4 * length);
  closeSync(file);
  const before = await liveBytes();
  await withModel(dir, onGpu, async (model) => {
    expect(await gpuBytes()).toBeGreaterThan(2 ** 32);
    expect((await liveBytes()) - before).toBeLessThan(2 ** 20);
    expectClose((await model.run({ id: int64([rows - 1], [1]) })).y, lastRows, { rtol: 0, atol: 0 });
  });
});
