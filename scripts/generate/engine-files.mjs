// Turns what Emscripten linked into dist/engine: five binaries, a script for each host with and without threads,
// and the planner with its script.
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, say } from '../process.mjs';

export const BINARIES = ['relaxed-threads', 'relaxed', 'plain-threads', 'plain', 'webgpu'];
const PLANNER = 'planner';

const WASM_OPT = [
  '-O2',
  // V8 optimises a function only between calls, so a kernel that was inlined into its one caller would stay slow.
  '--one-caller-inline-max-function-size=16',
  // The instances of a template then lie together, where gzip finds what they share.
  '--reorder-functions-by-name',
  '--strip-debug',
  '--strip-producers',
];

const target = join(root, 'dist', 'engine');

/**
 * @param {string} text
 * @param {string} before must occur in `text`
 * @param {string} after
 */
function replaceAll(text, before, after) {
  if (!text.includes(before)) throw new Error(`Emscripten's script no longer has ${before}`);
  return text.replaceAll(before, after);
}

/**
 * One script serves several binaries, which must therefore have the same imports and exports.
 * @param {string} node one that can parse relaxed SIMD
 * @param {string} file
 * @param {string} other
 */
async function checkInterface(node, file, other) {
  const list = `const m = new WebAssembly.Module(require('fs').readFileSync(process.argv[1]));
    console.log(JSON.stringify([WebAssembly.Module.imports(m), WebAssembly.Module.exports(m)].map((l) => l.map((e) => e.name).sort())))`;
  const [ours, theirs] = await Promise.all([file, other].map((f) => run(node, ['-e', list, f], { stdio: 'pipe' })));
  if (ours !== theirs) throw new Error(`${file} and ${other} differ in their imports or exports`);
}

/**
 * @param {import('../toolchain.mjs').Toolchain} toolchain
 * @param {string} folder
 * @param {string} binary
 * @returns {Promise<string>} the optimised file, made again only if the linked one changed
 */
async function optimise({ node, wasmOpt }, folder, binary) {
  const linked = join(folder, 'node', `${binary}.wasm`);
  const output = join(folder, `${binary}.wasm`);
  const stamp = `${output}.stamp`;
  const hash = createHash('sha256').update(readFileSync(linked)).update(WASM_OPT.join()).digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === hash) return output;
  say(`optimising ${binary}.wasm`);
  const sibling = binary.replace(/plain|webgpu/, 'relaxed');
  const hosts = binary === PLANNER ? [] : ['node', 'web'];
  for (const host of hosts) await checkInterface(node, linked, join(folder, host, `${sibling}.wasm`));
  const features = ['simd', 'threads', 'bulk-memory', 'exception-handling', 'mutable-globals', 'sign-ext'];
  features.push('nontrapping-float-to-int', 'reference-types', 'multivalue');
  if (binary.startsWith('relaxed')) features.push('relaxed-simd');
  await run(wasmOpt, [...WASM_OPT, ...features.map((name) => `--enable-${name}`), linked, '-o', `${output}.part`]);
  renameSync(`${output}.part`, output);
  writeFileSync(stamp, hash);
  return output;
}

/**
 * @param {string} name
 * @param {string} text
 */
async function writeScript(name, text) {
  const { transform } = await import('esbuild');
  writeFileSync(join(target, name), (await transform(text, { minify: true, format: 'esm', target: 'es2022' })).code);
}

/**
 * A page's policy or a bundler may keep a pool thread from starting. The engine then goes on without that thread, where
 * Emscripten's script would throw through it, or throw an error that nobody can catch.
 * @param {string} text
 */
function reportRefusedThreads(text) {
  const created = replaceAll(
    text,
    'var worker = PThread.getNewWorker();',
    'try { var worker = PThread.getNewWorker(); } catch { Module.onThreadRefused(); }',
  );
  return replaceAll(
    created,
    'worker.onerror = e => {',
    'worker.onerror = e => { if (!worker.loaded) { e.preventDefault(); Module.onThreadRefused(); return; }',
  );
}

/**
 * @param {string} folder
 * @param {'node' | 'web'} host
 * @param {string} binary
 */
async function installScript(folder, host, binary) {
  const threads = binary.endsWith('threads');
  // Node's threaded script starts its pool from itself, so it keeps the name under which it was linked.
  const name = !threads ? `${host}.js` : host === 'node' ? `${binary}.js` : 'web-threads.js';
  let text = readFileSync(join(folder, host, `${binary}.js`), 'utf8');
  if (threads && host === 'web') {
    text = reportRefusedThreads(text);
    // Emscripten's script starts each pool thread from itself, a cycle on which Turbopack hangs, and no setting removes
    // that reference. So the threads, which start no others, get a copy without it.
    const self = `new URL("${binary}.js", import.meta.url)`;
    await writeScript('web-pool.js', replaceAll(text, self, 'null'));
    text = replaceAll(text, self, 'new URL("./web-pool.js", import.meta.url)');
  }
  // A pool thread must not inherit flags such as --input-type or --import, which would stop it or run user code in it.
  // No setting of Emscripten's adds to a worker's options.
  if (threads && host === 'node')
    text = replaceAll(text, '"workerData": "em-pthread"', `workerData: 'em-pthread', execArgv: []`);
  await writeScript(name, text);
}

/**
 * @param {import('../toolchain.mjs').Toolchain} toolchain
 * @param {string} folder where they were linked
 * @param {string[]} binaries
 * @param {boolean} dev
 */
export async function installEngines(toolchain, folder, binaries, dev) {
  mkdirSync(target, { recursive: true });
  for (const binary of [...binaries, PLANNER]) {
    const file = dev ? join(folder, 'node', `${binary}.wasm`) : await optimise(toolchain, folder, binary);
    copyFileSync(file, join(target, `${binary}.wasm`));
    if (binary === PLANNER) await writeScript('planner.js', readFileSync(join(folder, 'node', 'planner.js'), 'utf8'));
    if (!binary.startsWith('relaxed')) continue;
    await installScript(folder, 'node', binary);
    if (!dev) await installScript(folder, 'web', binary);
  }
}
