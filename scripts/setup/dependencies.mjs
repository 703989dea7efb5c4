// Installs the development packages, so that every npm script works in a fresh clone.
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { main, root, run, say } from '../process.mjs';

/**
 * Compares the lock file with npm's own record of what it installed. Optional packages depend on the platform.
 * @returns {boolean}
 */
function isCurrent() {
  const record = join(root, 'node_modules', '.package-lock.json');
  if (!existsSync(record)) return false;
  const installed = JSON.parse(readFileSync(record, 'utf8')).packages;
  const wanted = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8')).packages;
  return Object.entries(wanted).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

async function install() {
  say('installing the development packages with npm ci');
  // An outer `npm pack --dry-run`, `npm install --global` or NODE_ENV=production would otherwise pass its settings on.
  const settings = ['--include=dev', '--no-dry-run', '--no-global', '--no-audit', '--no-fund'];
  await run('npm', ['ci', '--ignore-scripts', ...settings], { stdio: ['ignore', 2, 2] });
}

/**
 * Callers at the same time share one install, since `npm ci` begins by emptying node_modules.
 * @type {Promise<void> | undefined}
 */
let installing;

/** Runs `npm ci` if node_modules is missing or stale. A link belongs to another checkout, and is left alone. */
export async function ensureDependencies() {
  const isLink = lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink && !isCurrent()) installing ??= install();
  await installing;
}

await main(import.meta.url, ensureDependencies);
