// The pinned compilers, libraries and Node. `node scripts/toolchain.mjs COMMAND...` runs a command with them on PATH.
import { existsSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join, sep } from 'node:path';
import { cachePath, readIfPresent } from './cache.mjs';
import { ensurePrefix } from './conda.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { attempt, main, say, which } from './process.mjs';

const EMSCRIPTEN = '4.0.9';

// The emscripten package brings the Clang that the native build uses too, so it is installed even beside a user's own.
const PACKAGES = [
  `emscripten=${EMSCRIPTEN}`,
  'cmake=4.4',
  'ninja=1.13',
  'ccache=4.14',
  'flatbuffers=25.12.19',
  'nlohmann_json=3.12.0',
  'xxhash=0.8',
  'gtest=1.18.0',
  'clang-tools=21',
  'compiler-rt=21',
  'nodejs=26',
];

// That package depends on Binaryen 117, which rejects the options it is given at -O2. Hence a second prefix.
const BINARYEN = ['binaryen=121'];

/**
 * The folder of an Emscripten that the user has set up, if it is recent enough.
 * @returns {string | undefined}
 */
function findOwnEmscripten() {
  const { EMSDK } = process.env;
  const emcc = (EMSDK && which('emcc', join(EMSDK, 'upstream', 'emscripten'))) || which('emcc');
  if (!emcc) return undefined;
  const dir = dirname(realpathSync(emcc));
  if (existsSync(cachePath()) && dir.startsWith(realpathSync(cachePath()) + sep)) return undefined;
  const version = readIfPresent(join(dir, 'emscripten-version.txt'))?.match(/\d+\.\d+\.\d+/)?.[0];
  if (version && version.localeCompare(EMSCRIPTEN, 'en', { numeric: true }) >= 0) {
    say(`using your Emscripten ${version} in ${dir}`);
    return dir;
  }
  say(`not using ${emcc} (version ${version ?? 'unknown'}): Emscripten ${EMSCRIPTEN} or later is needed`);
  return undefined;
}

/**
 * @typedef {object} Toolchain
 * @property {NodeJS.ProcessEnv} env the environment to run the tools in
 * @property {string} prefix has include/ and lib/ for nlohmann/json, FlatBuffers and GoogleTest
 * @property {string} node the current Node, which has relaxed SIMD
 * @property {string} wasmOpt
 */

/**
 * Installs whatever is missing, npm's packages included. When nothing is, it only reads a few files.
 * @returns {Promise<Toolchain>}
 */
export async function ensureToolchain() {
  await ensureDependencies();
  const prefix = await ensurePrefix('toolchain', 'Emscripten, Clang, CMake, Node and the C++ libraries', PACKAGES);
  const binaryen = await ensurePrefix('binaryen', 'Binaryen', BINARYEN);
  const own = findOwnEmscripten();
  const path = [own, join(binaryen, 'bin'), join(prefix, 'bin'), process.env.PATH];
  /** @type {NodeJS.ProcessEnv} */
  const env = { CCACHE_DIR: cachePath('ccache'), ...process.env, PATH: path.filter(Boolean).join(delimiter) };
  if (!own) {
    // Settings left by an older emsdk would send our Emscripten to that one's LLVM and libraries.
    for (const name of ['EMSDK', 'EMSDK_NODE', 'EMSDK_PYTHON', 'EM_CONFIG', 'EM_CACHE', 'EM_LLVM_ROOT'])
      delete env[name];
    env.EM_BINARYEN_ROOT = binaryen;
  }
  return { env, prefix, node: join(prefix, 'bin', 'node'), wasmOpt: join(binaryen, 'bin', 'wasm-opt') };
}

/**
 * As `main`, but the program is first started again on the toolchain's Node if it is running on another.
 * @param {string} moduleUrl
 * @param {(args: string[]) => Promise<number | undefined>} body
 */
export function mainOnCurrentNode(moduleUrl, body) {
  return main(moduleUrl, async (args) => {
    const { env, node } = await ensureToolchain();
    if (realpathSync(node) === realpathSync(process.execPath)) return body(args);
    return (await attempt(node, process.argv.slice(1), { env, cwd: process.cwd() })).status;
  });
}

await main(import.meta.url, async ([command, ...args]) => {
  const { env } = await ensureToolchain();
  return command ? (await attempt(command, args, { env, cwd: process.cwd() })).status : 0;
});
