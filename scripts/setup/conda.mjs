// Installs conda-forge packages into the cache, with whichever conda client is at hand.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, say, which } from '../process.mjs';
import { cached, cachePath } from './cache.mjs';
import { download } from './download.mjs';

export const PLATFORM = `${process.platform}-${process.arch}`;

const MICROMAMBA_RELEASE = 'https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0';

/**
 * The release's programs are those of conda-forge's micromamba 2.9.0 packages, whose manifests give these SHA-256 sums.
 * Where none is pinned here, the sum published beside the program is used.
 * @type {Record<string, { subdir: string, sha256?: string }>}
 */
const MICROMAMBA = {
  'linux-x64': { subdir: 'linux-64', sha256: '366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3' },
  'linux-arm64': {
    subdir: 'linux-aarch64',
    sha256: '9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7',
  },
  'darwin-x64': { subdir: 'osx-64' },
  'darwin-arm64': { subdir: 'osx-arm64' },
};

/**
 * @param {string} url
 * @returns {Promise<Buffer>}
 */
function downloadBytes(url) {
  return download(url, async (response) => Buffer.from(await response.arrayBuffer())).catch((cause) => {
    throw new Error(`${cause.message}; put micromamba, mamba or conda on PATH instead`, { cause });
  });
}

/** @returns {Promise<string>} */
async function ensureMicromamba() {
  const release = MICROMAMBA[PLATFORM];
  if (!release) throw new Error(`building needs Linux or macOS (on Windows, WSL), but this is ${PLATFORM}`);
  const url = `${MICROMAMBA_RELEASE}/micromamba-${release.subdir}`;
  const dir = await cached('micromamba', url, async (target) => {
    say(`found no micromamba, mamba or conda on PATH; downloading ${url}`);
    const program = await downloadBytes(url);
    const expected = release.sha256 ?? String(await downloadBytes(`${url}.sha256`)).slice(0, 64);
    const actual = createHash('sha256').update(program).digest('hex');
    if (actual !== expected) throw new Error(`${url} has SHA-256 ${actual}, but ${expected} was expected`);
    mkdirSync(target);
    writeFileSync(join(target, 'micromamba'), program, { mode: 0o755 });
  });
  return join(dir, 'micromamba');
}

/**
 * Creates a conda prefix from conda-forge alone.
 * @param {string} prefix
 * @param {string[]} args package specifications, and any further options
 */
export async function createPrefix(prefix, args) {
  const client = which('micromamba') ?? which('mamba') ?? which('conda') ?? (await ensureMicromamba());
  const options = ['--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  await run(client, ['create', ...options, ...args], {
    env: { ...process.env, MAMBA_ROOT_PREFIX: cachePath('mamba') },
    stdio: ['ignore', 2, 2],
  });
}

/**
 * Returns a prefix in the cache that holds these packages, installing them if need be.
 * @param {string} name
 * @param {string} description what to tell the user that it is
 * @param {string[]} args package specifications, and any further options
 * @returns {Promise<string>}
 */
export function ensurePrefix(name, description, args) {
  return cached(name, args.join(' '), (prefix) => {
    say(`installing ${description} from conda-forge into ${prefix} (once)`);
    return createPrefix(prefix, args);
  });
}

/**
 * The folder of a Python package in a prefix, whichever Python it was built for.
 * @param {string} prefix
 * @param {string} name
 * @returns {string}
 */
export function findPythonPackage(prefix, name) {
  const dir = readdirSync(join(prefix, 'lib'))
    .map((python) => join(prefix, 'lib', python, 'site-packages', name))
    .find((candidate) => existsSync(candidate));
  if (!dir) throw new Error(`${prefix} does not hold the ${name} package: delete it and try again`);
  return dir;
}
