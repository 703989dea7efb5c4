// Where each runtime and its model are, for each host.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../../scripts/process.mjs';
import { ensurePackageFiles } from '../../scripts/setup/npm-packages.mjs';
import { ensureBinding, ensureSmolLm } from '../../tests/generate/llama-cpp.js';
import { ensureModel } from '../../tests/models/catalog.js';

/**
 * @typedef {import('../hosts/hosts.js').Host} Host
 * @typedef {object} Entrant
 * @property {Host} host
 * @property {object} settings for a runtime of runtimes.js
 */

/** @param {Host} host @param {string} path in the checkout */
const urlOf = (host, path) => (host.hasProcesses ? pathToFileURL(join(root, path)).href : `/${path}`);

/** @returns {Entrant} */
const entrant = (host, runtime, settings) => ({
  host,
  settings: { runtime, module: urlOf(host, 'bench/decoding/runtimes.js'), ...settings },
});

/** `file` may be a URL. @param {Host} host @param {string} file @param {number} threads @param {object} [options] */
export function weftnn(host, file, threads, options) {
  const library = urlOf(host, `dist/entries/generate/${host.hasProcesses ? 'node' : 'index'}.js`);
  return entrant(host, 'weftnn', { library, path: host.locate(file), threads, options });
}

/** @param {Host} host @param {string} file @param {number} threads */
export const llama = async (host, file, threads) =>
  entrant(host, 'llama', { library: await ensureBinding(), path: file, threads });

/** @param {Host} host @param {string} file @param {number} threads */
export async function wllama(host, file, threads) {
  const folder = join(await ensurePackageFiles('@wllama/wllama', '3.13.0'), 'esm');
  const [library, wasm] = ['index.js', 'wasm/wllama.wasm'].map((name) => host.locate(join(folder, name)));
  return entrant(host, 'wllama', { library, wasm, path: host.locate(file), threads });
}

/** It cannot read GGUF, so it has the 4-bit ONNX export of SmolLM2-135M. @param {Host} host @param {number} threads */
export async function transformers(host, threads) {
  const folder = await ensurePackageFiles('@huggingface/transformers', '4.3.2');
  const { dependencies } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const engine = join(await ensurePackageFiles('onnxruntime-web', dependencies['onnxruntime-web']), 'dist');
  const [wasm] = ['wasm', 'mjs'].map((kind) => host.locate(join(engine, `ort-wasm-simd-threaded.asyncify.${kind}`)));
  const [checkpoint, exported] = [await ensureSmolLm('135M'), await ensureModel('smollm2-q4')];
  for (const name of readdirSync(checkpoint)) host.locate(join(checkpoint, name), `/smollm2/${name}`);
  host.locate(join(exported, 'model.onnx'), '/smollm2/onnx/model.onnx');
  const library = host.locate(join(folder, 'dist', 'transformers.min.js'));
  return entrant(host, 'transformers', { library, wasm, path: 'smollm2', threads });
}
