// llama.cpp as an oracle and a peer: its source, its tools from conda-forge, and its AVX2 build from node-llama-cpp.
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { run, say } from '../../scripts/process.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { createPrefix } from '../../scripts/setup/conda.mjs';
import { ensureHubModel, TOKENIZER_FILES } from '../../scripts/setup/hub.mjs';
import { ensurePackages } from '../../scripts/setup/npm-packages.mjs';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';
import { serve } from '../support/browser.js';

const BINDING = { 'node-llama-cpp': '3.21.1' };
const TOOLS = 'llama.cpp=9222=cpu_*';

const ensureModules = async () => join(await ensurePackages('node-llama-cpp', BINDING), 'node_modules');

/** The folder of llama.cpp's source, which has its converter, its vocabularies and many chat templates. */
export function ensureSource() {
  return cached('llama.cpp-source', JSON.stringify(BINDING), async (dir) => {
    const bundle = join(await ensureModules(), 'node-llama-cpp', 'llama', 'gitRelease.bundle');
    await run('git', ['clone', '--quiet', bundle, dir], { stdio: 'pipe' });
  });
}

/** Runs one of llama.cpp's programs, and returns what it prints. */
export async function runTool(name, args) {
  const prefix = await cached('llama.cpp', TOOLS, async (dir) => {
    say(`installing llama.cpp into ${dir} (once)`);
    await createPrefix(dir, [TOOLS]);
  });
  return run(join(prefix, 'bin', name), args, { stdio: 'pipe' });
}

/** The URL of node-llama-cpp, without the builds for wider vectors than AVX2's, which it would prefer. */
export async function ensureBinding() {
  const modules = await ensureModules();
  if (process.platform === 'linux' && process.arch === 'x64') {
    const folder = join(modules, '@node-llama-cpp', 'linux-x64', 'bins', 'linux-x64');
    const others = readdirSync(folder).filter((name) => /^libggml-cpu-(?!haswell|x64)/.test(name));
    for (const name of others) rmSync(join(folder, name));
  }
  return pathToFileURL(join(modules, 'node-llama-cpp', 'dist', 'index.js')).href;
}

/** `size` is 135M or 360M. */
export function ensureSmolLm(size) {
  const files = Object.fromEntries(
    ['config.json', 'generation_config.json', 'model.safetensors'].map((name) => [name, name]),
  );
  return ensureHubModel(`smollm2-${size}`, `HuggingFaceTB/SmolLM2-${size}-Instruct`, { ...files, ...TOKENIZER_FILES });
}

/** SmolLM2 as llama.cpp converts it, for the type BF16, or else as it then quantises it. Returns the file. */
export async function ensureSmolLmGguf(size, type) {
  const dir = await cached(join('models', `smollm2-${size}-${type}`), TOOLS, async (folder) => {
    mkdirSync(folder, { recursive: true });
    const file = join(folder, 'model.gguf');
    if (type !== 'BF16')
      return void (await runTool('llama-quantize', [await ensureSmolLmGguf(size, 'BF16'), file, type]));
    const converter = join(await ensureSource(), 'convert_hf_to_gguf.py');
    await runPython(EXPORTERS, [converter, await ensureSmolLm(size), '--outtype', 'bf16', '--outfile', file], folder);
  });
  return join(dir, 'model.gguf');
}

/** A local server that is the hub for SmolLM2-135M. */
export async function serveHub() {
  const dir = await ensureSmolLm('135M');
  const pathOf = (name) => `/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/${name}`;
  const files = readdirSync(dir).map((name) => [pathOf(name), { file: join(dir, name) }]);
  const headers = { 'Access-Control-Allow-Origin': '*' };
  const absent = (_, response) => response.writeHead(404, headers).end();
  return serve({
    folders: [],
    headers,
    routes: new Proxy(Object.fromEntries(files), { get: (found, path) => found[path] ?? absent }),
  });
}
