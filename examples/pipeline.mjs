// Embeds sentences with MiniLM cut into two stages, which work at the same time on different sentences.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { main, modelFolder } from './command-line.mjs';
import { embed, feedsOf, rank } from './embedding.mjs';
import { readPassages } from './read-passages.mjs';
import { readTokenizer } from './tokenizer.mjs';

await main(import.meta.url, async (args) => {
  const dir = modelFolder(parseArgs({ args, options: { model: { type: 'string' } } }).values);
  const { load } = await import('weftnn');
  const { partition, pipeline, split } = await import('weftnn/pipeline');
  const tokenizer = readTokenizer(dir);
  const passages = readPassages(fileURLToPath(new URL('./sentences.txt', import.meta.url)));
  const query = 'What should I cook tonight?';

  const model = await load(join(dir, 'model.onnx'), { threads: 1 });
  const profile = await model.profile(feedsOf(tokenizer, query));
  const plan = await partition(profile, { stages: 2, mode: 'inference' });
  for (const [index, { nodes, ms, parameterBytes }] of plan.stages.entries()) {
    console.log(`stage ${index}: ${nodes.length} nodes, ${ms.toFixed(1)} ms, ${(parameterBytes / 1e6).toFixed(0)} MB`);
  }

  // A pipeline runs like a model, and overlapping calls keep both stages busy.
  const running = await pipeline(split(model, plan));
  const items = await Promise.all(
    passages.map(async ({ text }) => ({ text, embedding: await embed(running, tokenizer, text) })),
  );
  const [best] = rank(items, await embed(running, tokenizer, query));
  console.log(`${query}\n  ${best.score.toFixed(2)}  ${best.text}`);
  await running.dispose();
  await model.dispose();
});
