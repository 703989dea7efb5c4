// The seeded checkpoints of families.py.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/process.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';
import { ensureSource } from './llama-cpp.js';
import { tokenizerFiles } from './tiny.js';

/** The folder that has, for each name, a checkpoint, perhaps NAME.gguf, and what transformers gave. */
export function ensureFamilies() {
  const script = join(root, 'tests', 'generate', 'families.py');
  return cached(join('models', 'families'), readFileSync(script, 'utf8'), async (dir) => {
    const tokenizer = join(dir, 'tokenizer');
    mkdirSync(tokenizer, { recursive: true });
    for (const [name, text] of Object.entries(tokenizerFiles())) writeFileSync(join(tokenizer, name), text);
    await runPython(EXPORTERS, [script, dir, await ensureSource(), tokenizer], dir);
  });
}

/** `{ ids, greedy, logits }`. The greedy tokens follow the first 20 ids. */
export function expectedOf(dir, name) {
  const { ids, greedy } = JSON.parse(readFileSync(join(dir, `${name}.json`), 'utf8'));
  const data = new Float32Array(Uint8Array.from(readFileSync(join(dir, `${name}.logits`))).buffer);
  return { ids, greedy, logits: { dtype: 'float32', shape: [1, ids.length, data.length / ids.length], data } };
}
