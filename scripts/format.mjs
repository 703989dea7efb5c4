// `npm run format`: rewrites the sources with clang-format and Biome.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, main, root } from './process.mjs';
import { ensureToolchain } from './toolchain.mjs';

/** @returns {string[]} every C++ file, relative to the checkout */
export function cppFiles() {
  return ['src', 'bindings', 'tests']
    .flatMap((dir) => readdirSync(join(root, dir), { recursive: true }).map((file) => join(dir, file)))
    .filter((file) => /\.(cpp|cc|h|hpp)$/.test(file));
}

/**
 * @param {string} name
 * @returns {string} a program that one of the development packages installs
 */
export const npmTool = (name) => join(root, 'node_modules', '.bin', name);

await main(import.meta.url, async () => {
  const { env } = await ensureToolchain();
  const cpp = await attempt('clang-format', ['-i', ...cppFiles()], { env });
  const rest = await attempt(npmTool('biome'), ['check', '--write', '.'], { env });
  return cpp.status || rest.status;
});
