// A page without a bundler imports the package by URL, and cannot read `exports` in package.json. These modules give
// each entry point for the web a short URL: `weftnn` is dist/index.js, and `weftnn/ops` is dist/ops/index.js.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { main, root } from '../process.mjs';

const MODULES = {
  'index.js': "export * from './entries/index.js';",
  'worker.js': "import './entries/worker.js';",
  'ops/index.js': "export * from '../entries/ops/index.js';",
  'train/index.js': "export * from '../entries/train/index.js';",
  'pipeline/index.js': "export * from '../entries/pipeline/index.js';",
  'generate/index.js': "export * from '../entries/generate/index.js';",
  'generate/worker.js': "import '../entries/generate/worker.js';",
  'ort/index.js': "export * from '../entries/ort/index.js';\nexport { default } from '../entries/ort/index.js';",
};

export function writePageEntries() {
  for (const [path, text] of Object.entries(MODULES)) writeFileSync(join(root, 'dist', path), `${text}\n`);
}

await main(import.meta.url, async () => writePageEntries());
