// The set-up scripts, against a cache of their own and a stand-in for the network.
import {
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
import { cached, cachePath } from '../../scripts/cache.mjs';
import { ensurePrefix } from '../../scripts/conda.mjs';
import { ensureHubModel } from '../../scripts/hub.mjs';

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
  writeFileSync(cachePath('tool.lock'), '');
  utimesSync(cachePath('tool.lock'), 0, 0);
  expect(readdirSync(await cached('tool', '1', maker()))).not.toContain('half');
  expect(existsSync(cachePath('tool.lock'))).toBe(false);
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
