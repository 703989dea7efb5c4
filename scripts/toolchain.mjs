// The pinned compilers, libraries and Node. `node scripts/toolchain.mjs COMMAND...` runs a command with them on PATH.
import { realpathSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { attempt, main } from './process.mjs';
import { cachePath } from './setup/cache.mjs';
import { ensureDependencies } from './setup/dependencies.mjs';
import { ensureLockedPrefix } from './toolchain-lock.mjs';

// Settings left by an emsdk would send the pinned Emscripten to that one's LLVM and libraries.
const EMSDK_SETTINGS = ['EMSDK', 'EMSDK_NODE', 'EMSDK_PYTHON', 'EM_CONFIG', 'EM_CACHE', 'EM_LLVM_ROOT'];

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
  const prefix = await ensureLockedPrefix('toolchain');
  const binaryen = await ensureLockedPrefix('binaryen');
  /** @type {NodeJS.ProcessEnv} */
  const env = {
    CCACHE_DIR: cachePath('ccache'),
    // Emscripten would otherwise report each system library that it builds. The compiler's diagnostics still show.
    EMCC_LOGGING: '0',
    ...process.env,
    PATH: [join(binaryen, 'bin'), join(prefix, 'bin'), process.env.PATH].filter(Boolean).join(delimiter),
    EM_BINARYEN_ROOT: binaryen,
  };
  for (const name of EMSDK_SETTINGS) delete env[name];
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
