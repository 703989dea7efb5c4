// Adapters against PyTorch with PEFT, on the seeded checkpoints of each family.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { tensor } from 'weftnn';
import { crossEntropy, importModel, init, lora, valueAndGrad } from 'weftnn/train';
import { root } from '../../scripts/process.mjs';
import { EXPORTERS, ensurePeft, runPython } from '../../scripts/setup/python.mjs';
import { withModel } from '../api/support.js';
import { ensureFamilies, expectedOf } from '../generate/models.js';
import { folders, promptFeeds } from '../generate/tiny.js';
import { SETUP_TIMEOUT } from '../models/both.js';
import { expectCloseToScale } from '../support/compare.js';

jest.setTimeout(SETUP_TIMEOUT);

const CHECKPOINTS = ['llama', 'llama-biases', 'llama3', 'mistral', 'qwen2-windows', 'qwen3', 'gemma3', 'phi3'];
const GGUF_FILES = ['llama.gguf', 'llama-biases.gguf', 'qwen3.gguf', 'gemma3.gguf', 'phi3.gguf'];
const out = folders()({});
const oracle = async (...args) =>
  runPython(EXPORTERS, [join(root, 'tests', 'train', 'peft_oracle.py'), await ensurePeft(), ...args], out);
const readTensors = (path) =>
  JSON.parse(readFileSync(path, 'utf8'), (key, value) => (key === 'data' ? Float32Array.from(value) : value));

let families;
beforeAll(async () => {
  families = await ensureFamilies();
  await Promise.all([init(), oracle('train', families, out, ...CHECKPOINTS)]);
});

describe.each([...CHECKPOINTS, ...GGUF_FILES])('%s', (file) => {
  const name = file.replace('.gguf', '');
  const expected = () => ({ ...readTensors(join(out, name, 'expected.json')), ids: expectedOf(families, name).ids });

  test.each([false, true])('gives the logits of an adapter that PEFT trained (merged: %s)', async (mergesAdapter) => {
    const { ids, logits } = expected();
    await withModel(join(families, file), { adapter: join(out, name), mergesAdapter }, async (model) =>
      expectCloseToScale((await model.run(promptFeeds(model, [ids]))).logits, logits),
    );
  });

  test.each([undefined, 'auto'])('has its loss and gradients (recompute: %s)', async (recompute) => {
    const { ids, params, loss, gradients } = expected();
    const adapter = lora(await importModel(join(families, file)), { rank: 4, alpha: 6 });
    const feeds = { input_ids: tensor([ids], undefined, 'int64') };
    const lossOf = (matrices) =>
      crossEntropy(adapter.fn(matrices, feeds).logits, [[...ids.slice(1), -100]], { ignoreIndex: -100 });
    const [value, found] = valueAndGrad(lossOf, { recompute })(params);
    expectCloseToScale(value.read(), loss, 1e-5);
    expectCloseToScale(Object.fromEntries(Object.entries(found).map(([key, each]) => [key, each.read()])), gradients);
  });
});

test.each(['llama', 'phi3'])('PEFT loads an adapter that was made on %s.gguf', async (name) => {
  const { params, logits } = readTensors(join(out, name, 'expected.json'));
  const to = join(out, `${name}-ours`);
  await lora(await importModel(join(families, `${name}.gguf`)), { rank: 4, alpha: 6 }).save(params, { to });
  await oracle('logits', join(families, name), to, join(to, 'logits.json'));
  expectCloseToScale(readTensors(join(to, 'logits.json')), logits, 1e-6);
});
