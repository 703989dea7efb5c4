// Builds dist/: node scripts/build.mjs [--dev | --native]
//   --dev     only what the current Node picks, with function names and without wasm-opt
//   --native  build/native/weft_tests instead, under the sanitizers
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { BINARIES, installEngines } from './generate/engine-files.mjs';
import { bundleGpuRuntime } from './generate/gpu-runtime.mjs';
import { bundleLibraries } from './generate/libraries.mjs';
import { bundleNodeEntries } from './generate/node-entries.mjs';
import { writePageEntries } from './generate/page-entries.mjs';
import { main, root, run, say } from './process.mjs';
import { ensureToolchain } from './toolchain.mjs';

/**
 * Configures build/`name` if need be, and builds the targets there.
 * @param {import('./toolchain.mjs').Toolchain} toolchain
 * @param {'wasm' | 'native' | 'fuzz'} name
 * @param {string[]} targets
 * @returns {Promise<string>} the folder
 */
export async function compile({ env: toolEnv, prefix }, name, targets) {
  const folder = join(root, 'build', name);
  // With relative paths, every checkout shares the compiler cache.
  const env = { ...toolEnv, CCACHE_BASEDIR: root, CCACHE_NOHASHDIR: '1', CCACHE_COMPILERTYPE: 'clang' };
  if (!existsSync(join(folder, 'build.ninja'))) {
    const cmake = ['-S', root, '-B', folder, '-G', 'Ninja', '--log-level=WARNING', `-DWEFT_PREFIX=${prefix}`];
    cmake.push('-DCMAKE_CXX_COMPILER_LAUNCHER=ccache');
    if (name === 'fuzz') cmake.push('-DWEFT_FUZZ=ON');
    if (name === 'wasm') await run('emcmake', ['cmake', ...cmake], { env, stdio: 'pipe' });
    else await run('cmake', [...cmake, `-DCMAKE_CXX_COMPILER=${join(prefix, 'bin', 'clang++')}`], { env });
  }
  const quiet = process.stdout.isTTY ? [] : ['--quiet'];
  await run('ninja', ['-C', folder, '-k', '4', ...quiet, ...targets], { env });
  return folder;
}

/** @param {{ dev?: boolean }} [options] */
export async function buildPackage({ dev = false } = {}) {
  const toolchain = await ensureToolchain();
  say('compiling the engine to WebAssembly (the first time takes several minutes)');
  const binaries = dev ? ['relaxed-threads', 'relaxed', 'webgpu'] : BINARIES;
  const folder = await compile(toolchain, 'wasm', dev ? ['planner', ...binaries.map((name) => `node-${name}`)] : []);
  await installEngines(toolchain, folder, binaries, dev);
  say('compiling the TypeScript');
  await run(toolchain.node, [join(root, 'node_modules', 'typescript', 'bin', 'tsc'), '-p', join(root, 'web')]);
  await bundleLibraries();
  await bundleGpuRuntime();
  writePageEntries();
  await bundleNodeEntries();
}

/** @returns {Promise<string>} the test program */
export async function buildNativeTests() {
  const toolchain = await ensureToolchain();
  say('compiling the C++ tests under AddressSanitizer and UBSan');
  return join(await compile(toolchain, 'native', []), 'weft_tests');
}

await main(import.meta.url, async (args) => {
  if (args.includes('--native')) await buildNativeTests();
  else await buildPackage({ dev: args.includes('--dev') });
});
