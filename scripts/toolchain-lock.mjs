// The exact packages of the toolchain. `node scripts/toolchain-lock.mjs` chooses them anew for this platform.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { main, root, say } from './process.mjs';
import { cached } from './setup/cache.mjs';
import { createPrefix, PLATFORM } from './setup/conda.mjs';

const LOCK_FILE = join(root, 'scripts', 'toolchain-lock.json');

/** A platform that the lock file lacks takes its versions from this one, on which CI runs. */
const REFERENCE_PLATFORM = 'linux-x64';

/** What each conda prefix is for, and the ranges within which the lock file's versions are chosen. */
export const PREFIXES = {
  toolchain: {
    description: 'Emscripten, Clang, CMake, Node and the C++ libraries',
    // The emscripten package brings the Clang that the native build uses too.
    ranges: [
      'emscripten=4.0.9',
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
    ],
  },
  // The emscripten package depends on Binaryen 117, which rejects the options it is given at -O2.
  binaryen: { description: 'Binaryen', ranges: ['binaryen=121'] },
};

/** @typedef {keyof typeof PREFIXES} PrefixName */
/** @typedef {{ name: string, version: string, build?: string }} Package */

/** @returns {Record<string, Record<PrefixName, string[]>>} `name=version=build`, by platform and prefix */
function readLock() {
  return JSON.parse(readFileSync(LOCK_FILE, 'utf8'));
}

/**
 * @param {string} text `name=version`, or `name=version=build`
 * @returns {Package}
 */
function parsePackage(text) {
  const [name, version, build] = text.split('=');
  return { name, version, build };
}

/**
 * Conda reads `name=1.2` as any 1.2.x, so a version without a build needs `==`.
 * @param {Package} wanted
 * @returns {string}
 */
function exactSpecification({ name, version, build }) {
  return build ? `${name}=${version}=${build}` : `${name}==${version}`;
}

/**
 * Every package of a prefix, with its build. Builds and dependencies differ between platforms, so one that is not in the
 * lock file gets only the versions of the tools themselves.
 * @param {PrefixName} prefixName
 * @param {string} platform
 * @returns {Package[]}
 */
export function lockedPackages(prefixName, platform) {
  const lock = readLock();
  if (lock[platform]) return lock[platform][prefixName].map(parsePackage);
  const tools = PREFIXES[prefixName].ranges.map((range) => parsePackage(range).name);
  return lock[REFERENCE_PLATFORM][prefixName]
    .map(parsePackage)
    .filter(({ name }) => tools.includes(name))
    .map(({ name, version }) => ({ name, version }));
}

/**
 * Conda records each package that it installs as conda-meta/NAME-VERSION-BUILD.json. Only a name may hold a hyphen.
 * @param {string} prefix
 * @returns {Package[]}
 */
function installedPackages(prefix) {
  const records = join(prefix, 'conda-meta');
  if (!existsSync(records)) return [];
  return readdirSync(records).flatMap(
    (file) => file.match(/^(?<name>.+)-(?<version>[^-]+)-(?<build>[^-]+)\.json$/)?.groups ?? [],
  );
}

/**
 * @param {string} prefix
 * @param {Package[]} packages
 * @returns {boolean}
 */
function holdsAll(prefix, packages) {
  const installed = installedPackages(prefix);
  return packages.every(({ name, version, build }) =>
    installed.some((other) => other.name === name && other.version === version && (!build || other.build === build)),
  );
}

/**
 * Returns a prefix in the cache that holds the locked packages, installing them if need be.
 * @param {PrefixName} prefixName
 * @returns {Promise<string>}
 */
export function ensureLockedPrefix(prefixName) {
  const { description, ranges } = PREFIXES[prefixName];
  const packages = lockedPackages(prefixName, PLATFORM);
  const install = (prefix) => {
    say(`installing ${description} from conda-forge into ${prefix} (once)`);
    return createPrefix(prefix, packages.map(exactSpecification));
  };
  return cached(prefixName, ranges.join(' '), install, (prefix) => holdsAll(prefix, packages));
}

await main(import.meta.url, async () => {
  const scratch = mkdtempSync(join(tmpdir(), 'weftnn-lock-'));
  try {
    const chosen = {};
    for (const [prefixName, { ranges }] of Object.entries(PREFIXES)) {
      const prefix = join(scratch, prefixName);
      await createPrefix(prefix, ranges);
      chosen[prefixName] = installedPackages(prefix).map(exactSpecification).sort();
    }
    writeFileSync(LOCK_FILE, `${JSON.stringify({ ...readLock(), [PLATFORM]: chosen }, null, 2)}\n`);
    say(`wrote the packages for ${PLATFORM} to ${LOCK_FILE}`);
  } finally {
    rmSync(scratch, { recursive: true });
  }
});
