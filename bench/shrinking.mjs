// What narrow weights cost in accuracy: node bench/shrinking.mjs [FILE TO UPDATE]
import { mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { load } from 'weftnn';
import { loadGenerator } from 'weftnn/generate';
import { readTokenizer } from '../examples/tokenizer.mjs';
import { main, root, run } from '../scripts/process.mjs';
import { ensureSmolLm, ensureSmolLmGguf, ensureSource } from '../tests/generate/llama-cpp.js';
import { ensureModel } from '../tests/models/catalog.js';
import { int64 } from '../tests/models/feeds.js';
import { formatTable, updateTables } from './report/markdown.js';

const PASSAGE_TOKENS = 512;
const PASSAGES = 4;

const megabytes = (file) => `${(statSync(file).size / 1e6).toFixed(1)} MB`;
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

async function logPerplexity(source, text) {
  const llm = await loadGenerator(source);
  const tokens = await llm.encode(text);
  const scores = [];
  for (let i = 0; i < PASSAGES; i++)
    scores.push(...(await llm.score(tokens.slice(i * PASSAGE_TOKENS, (i + 1) * PASSAGE_TOKENS))));
  await llm.dispose();
  return -mean(scores);
}

async function decoderTable(folder) {
  const [checkpoint, source] = [await ensureSmolLm('135M'), await ensureSource()];
  const text = readFileSync(join(source, 'CONTRIBUTING.md'), 'utf8');
  const convert = async (name, ...options) => {
    const file = join(folder, `${name}.weft`);
    await run(
      process.execPath,
      [join(root, 'dist', 'cli', 'main.js'), 'convert', checkpoint, file, '--no-check', ...options],
      { stdio: 'pipe' },
    );
    return file;
  };
  const files = {
    "llama.cpp's Q4_0": await ensureSmolLmGguf('135M', 'Q4_0'),
    '`int8`': await convert('int8', '--weights', 'int8'),
    '`int4`': await convert('int4', '--weights', 'int4'),
    '`int4`, calibrated': await convert(
      'calibrated',
      '--weights',
      'int4',
      '--calibrate',
      join(source, 'docs', 'build.md'),
    ),
  };
  const exact = await logPerplexity(checkpoint, text);
  const lines = [['as published', megabytes(join(checkpoint, 'model.safetensors')), Math.exp(exact).toFixed(2), '']];
  let peerRise;
  for (const [name, file] of Object.entries(files)) {
    const rough = await logPerplexity(file, text);
    peerRise ??= rough - exact;
    lines.push([name, megabytes(file), Math.exp(rough).toFixed(2), ((rough - exact) / peerRise).toFixed(2)]);
  }
  return {
    name: 'shrinking-decoder',
    header: ['SmolLM2-135M', 'File', 'Perplexity', "Rise in its logarithm, over Q4_0's"],
    lines,
  };
}

async function embeddings(source, samples) {
  const model = await load(source);
  const vectors = [];
  for (const feeds of samples) {
    const { shape, data } = (await model.run(feeds)).last_hidden_state;
    const sum = new Float64Array(shape[2]);
    for (const [i, value] of data.entries()) sum[i % shape[2]] += value;
    const norm = Math.hypot(...sum);
    vectors.push(sum.map((value) => value / norm));
  }
  await model.dispose();
  return vectors;
}

async function encoderTable(folder) {
  const dir = await ensureModel('minilm');
  const [original, tokenizer] = [join(dir, 'model.onnx'), readTokenizer(dir)];
  const samplesIn = (name) =>
    readFileSync(join(root, 'examples', name), 'utf8')
      .trim()
      .split('\n')
      .map((line) => {
        const { ids } = tokenizer.encode(line);
        const row = (values) => int64(values, [1, ids.length]);
        return { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), token_type_ids: row(ids.map(() => 0)) };
      });
  const samples = samplesIn('sentences.txt');
  const exact = await embeddings(original, samples);
  const model = await load(original);
  const lines = [];
  for (const [weights, calibration] of [['float16'], ['int8'], ['int4'], ['int4', samplesIn('tickets.tsv')]]) {
    const to = join(folder, 'encoder.onnx');
    await model.save({ to, weights, calibration });
    const cosines = (await embeddings(to, samples)).map((vector, i) =>
      vector.reduce((sum, value, j) => sum + value * exact[i][j], 0),
    );
    lines.push([
      `\`${weights}\`${calibration ? ', calibrated' : ''}`,
      megabytes(to),
      mean(cosines).toFixed(4),
      Math.min(...cosines).toFixed(4),
    ]);
  }
  return {
    name: 'shrinking-encoder',
    header: [`all-MiniLM-L6-v2 (${megabytes(original)})`, 'File', 'Mean cosine', 'Least'],
    lines,
  };
}

await main(import.meta.url, async ([page]) => {
  const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
  try {
    for (const measure of [encoderTable, decoderTable]) {
      const table = await measure(folder);
      console.log(`${formatTable(table)}\n`);
      if (page) updateTables(page, [table]);
    }
    return 0;
  } finally {
    rmSync(folder, { recursive: true });
  }
});
