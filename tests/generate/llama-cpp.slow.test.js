// Real tokenizers, templates and weights, against llama.cpp.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { loadGenerator } from 'weftnn/generate';
import { ggufTokenizer } from '../../dist/generate/text/gguf-tokenizer.js';
import { run } from '../../scripts/process.mjs';
import { SETUP_TIMEOUT } from '../models/both.js';
import { rng } from '../support/random.js';
import { ensureBinding, ensureSmolLm, ensureSmolLmGguf, ensureSource } from './llama-cpp.js';
import { perplexities } from './perplexity.js';
import { folders } from './tiny.js';

jest.setTimeout(SETUP_TIMEOUT);

const folder = folders();

/** Evaluates the body of a function in a process of its own, with node-llama-cpp as `binding` and `llama`. */
async function inLlamaCpp(body, input) {
  const script = `import { readFileSync, writeFileSync } from 'node:fs';
    const binding = await import(${JSON.stringify(await ensureBinding())});
    const llama = await binding.getLlama({ gpu: false, build: 'never', logLevel: 'disabled' });
    const input = JSON.parse(readFileSync('input.json', 'utf8'));
    const result = await (async () => { ${body} })();
    writeFileSync('result.json', JSON.stringify(result, (_, value) => (typeof value === 'bigint' ? Number(value) : value)));`;
  const cwd = folder({ 'main.mjs': script, 'input.json': JSON.stringify(input) });
  await run(process.execPath, ['main.mjs'], { cwd, stdio: 'pipe' });
  return JSON.parse(readFileSync(join(cwd, 'result.json'), 'utf8'));
}

const PARTS = [
  ...[' ', '  ', '\n', '\r\n', '\t', '\u00a0', '\u3000', '\u200d', '.', '...', '!?', '/', '-', '_', '"', '('],
  ...["'s", "'LL", 'the', 'Weaver', 'WARP', 'camelCase', 'é', 'e\u0301', 'ß', 'Привет', '織物', 'ภาษา', 'कपड़ा'],
  ...['7', '2024', '3.14159', '½', '٣٤', '🧵', '👩‍🔬', '🇳🇿', '\ufffd', '\u2581', 'constructor', '__proto__'],
];

test.each(['llama-spm', 'llama-bpe', 'qwen2', 'phi-3', 'gpt-2', 'starcoder'])('the tokenizer of %s', async (name) => {
  const modelPath = join(await ensureSource(), 'models', `ggml-vocab-${name}.gguf`);
  const random = rng(1);
  const mixed = () => Array.from({ length: random.int(1, 12) }, () => random.pick(PARTS)).join('');
  const own = readFileSync(`${modelPath}.inp`, 'utf8').split('\n__ggml_vocab_test__\n');
  const texts = [...own, ...Array.from({ length: 500 }, mixed)];
  const { metadata, expected } = await inLlamaCpp(
    `const model = await llama.loadModel({ modelPath: input.modelPath, vocabOnly: true });
     return { metadata: model.fileInfo.metadata, expected: input.texts.map((text) => model.tokenize(text, true)) };`,
    { modelPath, texts },
  );
  const keys = Object.entries(metadata.tokenizer.ggml).map(([key, value]) => [`tokenizer.ggml.${key}`, value]);
  const tokenizer = ggufTokenizer(Object.fromEntries(keys), metadata.general.architecture);
  for (const [i, text] of texts.entries()) {
    expect([text, tokenizer.encode(text)]).toEqual([text, expected[i]]);
    if (!text.includes('\u2581')) expect(tokenizer.decode(expected[i])).toBe(text);
  }
});

describe('SmolLM2', () => {
  const question = 'Name three colours of wool, and say why the sky is blue.';
  const system = 'You are a weaver.';
  const prompt = `<|im_start|>system\n${system}<|im_end|>\n<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`;

  test('gives the greedy text of llama.cpp, from the GGUF file and from the checkpoint', async () => {
    const modelPath = await ensureSmolLmGguf('135M', 'BF16');
    const expected = await inLlamaCpp(
      `const model = await llama.loadModel({ modelPath: input.modelPath });
       const sequence = (await model.createContext({ contextSize: 256 })).getSequence();
       const tokens = [];
       for await (const token of sequence.evaluate(model.tokenize(input.prompt, true))) if (tokens.push(token) === 32) break;
       return { tokens, text: model.detokenize(tokens) };`,
      { modelPath, prompt },
    );
    const messages = [
      { role: 'system', content: system },
      { role: 'user', content: question },
    ];
    for (const source of [modelPath, await ensureSmolLm('135M')]) {
      const llm = await loadGenerator(source);
      expect(await llm.complete(messages, { maxTokens: 32, temperature: 0 })).toMatchObject(expected);
      await llm.dispose();
    }
  });

  test.each(['Q4_0', 'Q4_K_M'])("in %s has llama.cpp's perplexity", async (type) => {
    const { ours, theirs } = await perplexities(await ensureSmolLmGguf('135M', type));
    expect(Math.abs(ours / theirs - 1)).toBeLessThan(0.01);
  });
});
