// The pinned JavaScript runtimes, other than the toolchain's Node, that tests and the benchmark run weftnn in.
import { join } from 'node:path';
import { ensurePrefix } from './conda.mjs';
import { ensurePackages } from './npm-packages.mjs';

const NODE_VERSIONS = { 20: '20.20.2', 22: '22.22.3', 24: '24.16.0' };
const BUN_VERSION = '1.4.4';

/**
 * @param {keyof typeof NODE_VERSIONS} major
 * @returns {Promise<string>} the program
 */
export async function ensureNode(major) {
  const version = NODE_VERSIONS[major];
  return join(await ensurePrefix(`node${major}`, `Node ${version}`, [`nodejs=${version}`]), 'bin', 'node');
}

/** @returns {Promise<string>} the program */
export async function ensureBun() {
  // The package `bun` needs an install script to find this one.
  const name = `@oven/bun-${process.platform}-${process.arch === 'arm64' ? 'aarch64' : process.arch}`;
  return join(await ensurePackages('bun', { [name]: BUN_VERSION }), 'node_modules', name, 'bin', 'bun');
}
