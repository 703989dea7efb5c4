// Semantic search: ranks passages by how near their MiniLM embeddings are to the query's.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { main, modelFolder } from './command-line.mjs';
import { embed, rank } from './embedding.mjs';
import { readPassages } from './read-passages.mjs';
import { readTokenizer } from './tokenizer.mjs';

const USAGE = `usage: npm start -- [QUERY] [--file FILE] [--top N] [--model DIR]
  QUERY        what to look for, in your own words
  --file FILE  a text file to search, with a passage on each line or in paragraphs (default: sample sentences)
  --top N      how many passages to show (default 3)
  --model DIR  an encoder: model.onnx, tokenizer.json and tokenizer_config.json (default: Xenova/all-MiniLM-L6-v2)`;

const SAMPLE_FILE = fileURLToPath(new URL('./sentences.txt', import.meta.url));
const SAMPLE_QUERIES = ['What should I cook tonight?', 'My wifi keeps dropping', 'pets'];

await main(import.meta.url, async (args) => {
  const options = {
    file: { type: 'string' },
    top: { type: 'string', default: '3' },
    model: { type: 'string' },
    help: { type: 'boolean' },
  };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const query = positionals.join(' ').trim();
  if (values.file && !query) throw new Error(`give a query to look for in ${values.file}\n${USAGE}`);
  if (!/^[1-9]\d*$/.test(values.top)) throw new Error(`--top takes a positive whole number, not ${values.top}`);
  const passages = readPassages(values.file ?? SAMPLE_FILE);

  const dir = modelFolder(values);
  const tokenizer = readTokenizer(dir);
  const { load } = await import('weftnn');
  const model = await load(join(dir, 'model.onnx'));

  const start = performance.now();
  const embedded = [];
  for (const passage of passages) {
    embedded.push({ ...passage, embedding: await embed(model, tokenizer, passage.text) });
    if (embedded.length % 500 === 0) console.error(`embedded ${embedded.length} of ${passages.length} passages`);
  }
  console.error(`embedded ${passages.length} passages in ${(performance.now() - start).toFixed(0)} ms`);

  for (const text of query ? [query] : SAMPLE_QUERIES) {
    const ranked = rank(embedded, await embed(model, tokenizer, text));
    console.log(`\n${text}`);
    for (const hit of ranked.slice(0, Number(values.top))) {
      console.log(`  ${hit.score.toFixed(3).padStart(6)}  ${`line ${hit.line}`.padEnd(8)}  ${hit.text}`);
    }
  }
  if (!query) console.log('\nSearch your own text: npm start -- --file notes.txt "what to look for"');
  await model.dispose();
});
