import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadGenerator } from 'weftnn/generate';
import { ensureSource, runTool } from './llama-cpp.js';

const CONTEXT = 256;
const CHUNKS = 8;

/** Ours and llama.cpp's for a GGUF file, on a page of llama.cpp's manual. It scores the second half of each chunk. */
export async function perplexities(file) {
  const page = join(await ensureSource(), 'CONTRIBUTING.md');
  const printed = await runTool('llama-perplexity', [
    '-m',
    file,
    '-f',
    page,
    '--no-escape',
    '-c',
    `${CONTEXT}`,
    '--chunks',
    `${CHUNKS}`,
  ]);
  const llm = await loadGenerator(file);
  const tokens = await llm.encode(readFileSync(page, 'utf8'));
  const scores = [];
  for (let start = 0; start < CHUNKS * CONTEXT; start += CONTEXT) {
    scores.push(...(await llm.score(tokens.slice(start, start + CONTEXT))).slice(CONTEXT / 2));
  }
  await llm.dispose();
  const ours = Math.exp(-scores.reduce((a, b) => a + b) / scores.length);
  return { ours, theirs: Number(printed.match(/Final estimate: PPL = ([\d.]+)/)[1]) };
}
