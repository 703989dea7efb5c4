// Semantic search: ranks passages by how near their MiniLM embeddings are to the query's.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { ensureMiniLm } from '../scripts/hub.mjs';
import { main, say } from '../scripts/process.mjs';
import { readPassages } from './passages.mjs';
import { readTokenizer } from './tokenizer.mjs';

const USAGE = `usage: npm start -- [QUERY] [--file FILE] [--top N]
  QUERY        what to look for, in your own words
  --file FILE  a text file to search, with a passage on each line or in paragraphs (default: sample sentences)
  --top N      how many passages to show (default 3)`;

const SAMPLE_FILE = fileURLToPath(new URL('./sentences.txt', import.meta.url));
const SAMPLE_QUERIES = ['What should I cook tonight?', 'My wifi keeps dropping', 'pets'];

/** The length that the model was trained for. */
const MAX_TOKENS = 256;

/**
 * A text's embedding is the mean of its tokens' vectors, scaled to length 1.
 * @param {import('weftnn').Model} model
 * @param {import('@huggingface/tokenizers').Tokenizer} tokenizer
 * @param {string} text
 * @returns {Promise<Float32Array>}
 */
async function embed(model, tokenizer, text) {
  const all = tokenizer.encode(text).ids;
  const ids = [...all.slice(0, -1).slice(0, MAX_TOKENS - 1), all.at(-1)];
  const row = (values) => ({ dtype: 'int64', shape: [1, ids.length], data: BigInt64Array.from(values, BigInt) });
  const { last_hidden_state: states } = await model.run({
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    token_type_ids: row(ids.map(() => 0)),
  });
  const sum = new Float32Array(states.shape[2]);
  for (let i = 0; i < states.data.length; i++) sum[i % sum.length] += states.data[i];
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

await main(import.meta.url, async (args) => {
  const options = { file: { type: 'string' }, top: { type: 'string', default: '3' }, help: { type: 'boolean' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const query = positionals.join(' ').trim();
  if (values.file && !query) throw new Error(`give a query to look for in ${values.file}\n${USAGE}`);
  if (!/^[1-9]\d*$/.test(values.top)) throw new Error(`--top takes a positive whole number, not ${values.top}`);
  const passages = readPassages(values.file ?? SAMPLE_FILE);

  const dir = await ensureMiniLm();
  const tokenizer = readTokenizer(dir);
  const { load } = await import('weftnn');
  const model = await load(join(dir, 'model.onnx'));

  const start = performance.now();
  const embeddings = [];
  for (const { text } of passages) {
    embeddings.push(await embed(model, tokenizer, text));
    if (embeddings.length % 500 === 0) say(`embedded ${embeddings.length} of ${passages.length} passages`);
  }
  say(`embedded ${passages.length} passages in ${(performance.now() - start).toFixed(0)} ms`);

  for (const text of query ? [query] : SAMPLE_QUERIES) {
    const wanted = await embed(model, tokenizer, text);
    const similarity = (embedding) => embedding.reduce((sum, value, i) => sum + value * wanted[i], 0);
    const ranked = passages
      .map((passage, i) => ({ ...passage, score: similarity(embeddings[i]) }))
      .sort((a, b) => b.score - a.score);
    console.log(`\n${text}`);
    for (const hit of ranked.slice(0, Number(values.top))) {
      console.log(`  ${hit.score.toFixed(3).padStart(6)}  ${`line ${hit.line}`.padEnd(8)}  ${hit.text}`);
    }
  }
  if (!query) console.log('\nSearch your own text: npm start -- --file notes.txt "what to look for"');
  await model.dispose();
});
