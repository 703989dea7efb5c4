// Runs Jest on the toolchain's Node, without building: node scripts/jest.mjs [JEST ARGUMENTS]
import { join } from 'node:path';
import { attempt, main, root } from './process.mjs';
import { ensureOnnxPackage } from './setup/onnx-package.mjs';
import { ensureWebGpu } from './setup/webgpu.mjs';
import { ensureToolchain } from './toolchain.mjs';

/**
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} [settings] further environment variables
 * @returns {Promise<number>} Jest's exit status
 */
export async function runJest(args, settings = {}) {
  const { env, node } = await ensureToolchain();
  await ensureOnnxPackage();
  const flags = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'];
  const jest = join(root, 'node_modules', 'jest', 'bin', 'jest.js');
  return (await attempt(node, [...flags, jest, ...args], { env: { ...env, ...(await ensureWebGpu()), ...settings } }))
    .status;
}

await main(import.meta.url, runJest);
