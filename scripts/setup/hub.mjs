// Downloads models from the Hugging Face hub into the cache, with a progress bar.
// Each download of the hub's own client needs an ETag or the hub's API, and a plain mirror of files has neither.
import { createWriteStream, mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { say } from '../process.mjs';
import { cached } from './cache.mjs';
import { download } from './download.mjs';

const BAR_WIDTH = 30;

export const TOKENIZER_FILES = { 'tokenizer.json': 'tokenizer.json', 'tokenizer_config.json': 'tokenizer_config.json' };

/**
 * Redraws one line on a terminal. In a log, it adds a line for each quarter.
 * @param {string} label
 * @param {number} total bytes, or 0 if unknown
 * @returns {(loaded: number, isDone?: boolean) => void}
 */
function progressBar(label, total) {
  const { isTTY } = process.stderr;
  let lastStep = 0;
  return (loaded, isDone = false) => {
    const fraction = isDone ? 1 : Math.min(total ? loaded / total : 0, 0.999);
    const step = Math.floor(fraction * (isTTY ? 100 : 4));
    if (step === lastStep || (!isDone && total < 1e6)) return;
    lastStep = step;
    const bar = '#'.repeat(Math.floor(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
    const percent = String(Math.floor(fraction * 100)).padStart(3);
    const line = `  [${bar}] ${percent}% ${(loaded / 1e6).toFixed(1).padStart(6)} MB  ${label}`;
    process.stderr.write(isTTY ? `\r${line}${isDone ? '\n' : ''}` : `${line}\n`);
  };
}

/**
 * @param {Response} response
 * @param {string} file
 */
async function save(response, file) {
  if (response.headers.get('content-type')?.startsWith('text/html')) throw new Error('the answer is a web page');
  const report = progressBar(basename(file), Number(response.headers.get('content-length')));
  let loaded = 0;
  async function* counted() {
    for await (const chunk of response.body) {
      loaded += chunk.length;
      report(loaded);
      yield chunk;
    }
  }
  await pipeline(counted, createWriteStream(file));
  report(loaded, true);
}

/**
 * Returns the cache's folder `models/<name>`, with these files of a repository. HF_ENDPOINT names a mirror.
 * @param {string} name
 * @param {string} repo
 * @param {Record<string, string>} files the path in the repository, by local name
 * @returns {Promise<string>}
 */
export function ensureHubModel(name, repo, files) {
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/$/, '');
  return cached(join('models', name), JSON.stringify([repo, files]), async (dir) => {
    say(`downloading ${repo} into ${dir} (once)`);
    mkdirSync(dir, { recursive: true });
    for (const [local, path] of Object.entries(files)) {
      await download(`${endpoint}/${repo}/resolve/main/${path}`, (response) => save(response, join(dir, local)));
    }
  });
}

/**
 * The model of `npm start`, which the tests share.
 * @param {string} [name] its folder
 * @param {string} [file] which of the repository's variants
 * @returns {Promise<string>}
 */
export function ensureMiniLm(name = 'minilm', file = 'model.onnx') {
  return ensureHubModel(name, 'Xenova/all-MiniLM-L6-v2', { 'model.onnx': `onnx/${file}`, ...TOKENIZER_FILES });
}
