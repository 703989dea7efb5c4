// The set-up scripts, against a cache of their own and a stand-in for the network.
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { root, run } from '../../scripts/process.mjs';
import { cached, cachePath } from '../../scripts/setup/cache.mjs';
import { ensurePrefix, PLATFORM } from '../../scripts/setup/conda.mjs';
import { ensureHubModel } from '../../scripts/setup/hub.mjs';
import { ensureToolchain } from '../../scripts/toolchain.mjs';
import { ensureLockedPrefix, lockedPackages, PREFIXES } from '../../scripts/toolchain-lock.mjs';
import { createProject } from '../support/project.js';

const realEnv = process.env;

beforeEach(() => {
  jest.replaceProperty(process, 'env', { WEFTNN_CACHE: mkdtempSync(join(tmpdir(), 'weftnn-')), PATH: '' });
  jest.spyOn(process.stderr, 'write').mockReturnValue(true);
});

afterEach(() => {
  rmSync(cachePath(), { recursive: true });
  jest.restoreAllMocks();
});

const answerWith = (body, init) =>
  jest.spyOn(globalThis, 'fetch').mockImplementation(async () => new Response(body, init));

const maker = () =>
  jest.fn(async (dir) => {
    mkdirSync(dir);
    await sleep(20);
  });

test('a folder is made once for callers at the same time, and again for a new recipe', async () => {
  const make = maker();
  await Promise.all([cached('tool', '1', make), cached('tool', '1', make)]);
  expect(make).toHaveBeenCalledTimes(1);
  await cached('tool', '2', make);
  expect(make).toHaveBeenCalledTimes(2);
});

test('the lock and the files of a killed install are cleared away', async () => {
  mkdirSync(cachePath('tool'));
  writeFileSync(cachePath('tool', 'half'), '');
  mkdirSync(cachePath('tool.lockdir'));
  utimesSync(cachePath('tool.lockdir'), 0, 0);
  expect(readdirSync(await cached('tool', '1', maker()))).not.toContain('half');
  expect(existsSync(cachePath('tool.lockdir'))).toBe(false);
});

test('a micromamba with the wrong checksum is not kept', async () => {
  answerWith('not micromamba');
  await expect(ensurePrefix('tool', 'a tool', ['ninja'])).rejects.toThrow(/has SHA-256/);
  expect(readdirSync(cachePath())).toEqual([]);
});

test.each([
  [{ status: 404 }, /model.onnx: HTTP 404/],
  [{ headers: { 'content-type': 'text/html' } }, /a web page/],
])('a failed download (%j) says why, and is tried again next time', async (init, message) => {
  const download = () => ensureHubModel('model', 'some/model', { 'model.onnx': 'model.onnx' });
  answerWith('sorry', init);
  await expect(download()).rejects.toThrow(message);
  answerWith('weights');
  expect(readFileSync(join(await download(), 'model.onnx'), 'utf8')).toBe('weights');
});

describe('the toolchain', () => {
  /** Fills the cache as a finished install does, but with no programs. */
  function pretendInstalled(prefixName, packages = lockedPackages(prefixName, PLATFORM)) {
    mkdirSync(cachePath(prefixName, 'conda-meta'), { recursive: true });
    for (const { name, version, build = '0' } of packages)
      writeFileSync(cachePath(prefixName, 'conda-meta', `${name}-${version}-${build}.json`), '{}');
    writeFileSync(cachePath(prefixName, '.weftnn-stamp'), PREFIXES[prefixName].ranges.join(' '));
  }

  function putOnPath(name, script) {
    process.env.PATH = cachePath('bin');
    mkdirSync(cachePath('bin'), { recursive: true });
    writeFileSync(cachePath('bin', name), `#!${process.execPath}\n${script}`, { mode: 0o755 });
  }

  test.each(['linux-x64', 'linux-arm64', 'darwin-x64', 'darwin-arm64'])(
    'is locked within its ranges on %s',
    (platform) => {
      for (const [prefixName, { ranges }] of Object.entries(PREFIXES)) {
        const locked = lockedPackages(prefixName, platform).map(({ name, version }) => `${name}=${version}.`);
        expect(ranges.filter((range) => !locked.some((text) => text.startsWith(`${range}.`)))).toEqual([]);
      }
    },
  );

  test('is installed again, from the lock file, if a package in it differs', async () => {
    const [first, ...rest] = lockedPackages('binaryen', PLATFORM);
    pretendInstalled('binaryen', [{ ...first, version: `${first.version}.1` }, ...rest]);
    putOnPath(
      'micromamba',
      `const prefix = process.argv[process.argv.indexOf('--prefix') + 1];
       require('fs').mkdirSync(prefix);
       require('fs').writeFileSync(prefix + '/arguments', process.argv.join(' '));`,
    );
    const prefix = await ensureLockedPrefix('binaryen');
    expect(readFileSync(join(prefix, 'arguments'), 'utf8')).toMatch(/ binaryen(=[\d.]+=\w+|==[\d.]+)/);
  });

  test('goes before a newer Emscripten that the user has set up', async () => {
    pretendInstalled('toolchain');
    pretendInstalled('binaryen');
    const emsdk = createProject();
    emsdk.write({ 'emscripten-version.txt': '"99.0.0"' });
    writeFileSync(join(emsdk.dir, 'emcc'), '', { mode: 0o755 });
    Object.assign(process.env, { PATH: emsdk.dir, EMSDK: emsdk.dir, EM_CONFIG: join(emsdk.dir, '.emscripten') });
    const { env } = await ensureToolchain().finally(emsdk.remove);
    expect(env.PATH.split(':')).toEqual([cachePath('binaryen', 'bin'), cachePath('toolchain', 'bin'), emsdk.dir]);
    expect(Object.keys(env).filter((name) => /^(EMSDK|EM_CONFIG)$/.test(name))).toEqual([]);
  });
});

describe('a checkout without node_modules', () => {
  let checkout;
  const inCheckout = (command, args) => run(command, args, { cwd: checkout.dir, env: realEnv, stdio: 'pipe' });

  beforeEach(() => {
    checkout = createProject();
    for (const path of ['package.json', 'scripts'])
      cpSync(join(root, path), join(checkout.dir, path), { recursive: true });
  });
  afterEach(() => checkout.remove());

  test.each(['example', 'test', 'build', 'ci', 'prepare', 'setup/hub'])('can load scripts/%s.mjs', async (name) => {
    const code = `await import('./scripts/${name}.mjs'); console.log('loaded')`;
    expect(await inCheckout(process.execPath, ['--input-type=module', '--eval', code])).toBe('loaded\n');
  });

  test.each(['--no-json', '--json'])(
    'npm pack %s builds once, and leaves `prepare` out of the tarball only',
    async (flag) => {
      checkout.write({
        'dist/builds': '',
        'scripts/build.mjs': `(await import('fs')).appendFileSync('dist/builds', 'built');`,
      });
      await inCheckout('npm', ['pack', flag]);
      const tarball = readdirSync(checkout.dir).find((file) => file.endsWith('.tgz'));
      const packed = (path) => inCheckout('tar', ['-xzOf', tarball, `package/${path}`]);
      expect(await packed('dist/builds')).toBe('built');
      expect(JSON.parse(await packed('package.json')).scripts).not.toHaveProperty('prepare');
      expect(readFileSync(join(checkout.dir, 'package.json'), 'utf8')).toBe(
        readFileSync(join(root, 'package.json'), 'utf8'),
      );
    },
  );
});
