// Installs heavy third-party packages into the cache, so that a checkout only pays for those that it uses.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, say } from '../process.mjs';
import { cached } from './cache.mjs';

/**
 * Returns the cache's folder `npm/<name>`, whose node_modules holds the packages. No install script is run.
 * @param {string} name
 * @param {Record<string, string>} dependencies exact versions, by package
 * @returns {Promise<string>}
 */
export function ensurePackages(name, dependencies) {
  const manifest = JSON.stringify({ private: true, dependencies });
  return cached(join('npm', name), manifest, async (dir) => {
    say(`installing ${Object.keys(dependencies).join(', ')} into ${dir} (once)`);
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, 'package.json'), manifest);
    const args = ['install', '--prefix', dir, '--ignore-scripts', '--no-audit', '--no-fund'];
    await run('npm', args, { cwd: dir, stdio: 'pipe' });
  });
}

/**
 * Returns the folder of one package's own files, whichever platform they are for. What it depends on is not installed.
 * @param {string} name
 * @param {string} version
 * @returns {Promise<string>}
 */
export async function ensurePackageFiles(name, version) {
  const folder = await cached(join('npm', name), `files of ${version}`, async (dir) => {
    say(`unpacking ${name} into ${dir} (once)`);
    mkdirSync(dir, { recursive: true });
    await run('npm', ['pack', `${name}@${version}`, '--pack-destination', dir], { cwd: dir, stdio: 'pipe' });
    await run('tar', ['-xzf', ...readdirSync(dir)], { cwd: dir, stdio: 'pipe' });
  });
  return join(folder, 'package');
}
