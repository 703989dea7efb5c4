// What `npm pack` ships, installed in an empty project outside the checkout.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { npmTool } from '../../scripts/format.mjs';
import { root } from '../../scripts/process.mjs';
import { ensureNode } from '../../scripts/setup/runtimes.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { model, node } from '../support/onnx.js';
import { createProject } from '../support/project.js';
import { bytes, expected, feeds, toJson } from '../support/sample.js';

const { dir: project, run: inProject, write, installTarball, remove } = createProject();
const installed = join(project, 'node_modules', 'weftnn');

// It never disposes of its model: the process must exit all the same.
const APP = `
import { readFileSync, writeFileSync } from 'node:fs';
import { load, tensor } from 'weftnn';
const x = JSON.parse(readFileSync('x.json', 'utf8'));
const model = await load('model.onnx', { threads: Number(process.argv[2]) });
const { y } = await model.run({ x: tensor(Float32Array.from(x.data), x.shape) });
writeFileSync('y.json', JSON.stringify({ ...y, data: Array.from(y.data) }));
`;

const TYPED_APP = `
import { load, tensor, WeftError } from 'weftnn';
const model = await load('model.onnx');
export const names: string[] = model.inputs.map((input) => input.name);
export const results = await model.run({ x: tensor([1, 2]) });
export const isOurs = (error: unknown): boolean => error instanceof WeftError;
// @ts-expect-error a number is no model
await load(1);
`;

const nodes = { current: process.execPath };

beforeAll(async () => {
  nodes[20] = await ensureNode(20);
  write({
    'model.onnx': bytes,
    'x.json': JSON.stringify(toJson(feeds.x)),
    'app.js': APP,
    'typed.ts': TYPED_APP,
  });
  await installTarball();
}, 900_000);

afterAll(remove);

describe.each(['20', 'current'])('on Node %s', (version) => {
  test.each([1, 2])('runs a model on %d threads, prints nothing, and exits by itself', async (threads) => {
    rmSync(join(project, 'y.json'), { force: true });
    expect(await inProject(nodes[version], ['app.js', String(threads)])).toBe('');
    expectCloseToScale(JSON.parse(readFileSync(join(project, 'y.json'), 'utf8')), expected.y, 1e-5);
  });
});

test("runs the README's snippets", async () => {
  const snippets = [...readFileSync(join(root, 'README.md'), 'utf8').matchAll(/^```js\n(.*?)^```/gms)];
  expect(snippets).not.toEqual([]);
  const classifier = model({
    nodes: [node('GlobalAveragePool', ['pixels'], ['logits'])],
    inputs: { pixels: { dtype: 'float32', shape: ['batch', 3, 224, 224] } },
    outputs: ['logits'],
  });
  let printed = '';
  for (const [, code] of snippets) {
    write({ 'readme/model.onnx': classifier, 'readme/snippet.js': code });
    printed += await inProject(process.execPath, ['snippet.js'], { cwd: join(project, 'readme') });
  }
  expect(printed).toMatch(/name: .*'pixels'/);
});

test('has no dependencies and no install script', () => {
  const { dependencies, scripts } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  expect(dependencies).toBeUndefined();
  expect(Object.keys(scripts).filter((name) => name.endsWith('install'))).toEqual([]);
});

test.each(['nodenext', 'preserve'])('has types that a strict project accepts, with module %s', async (module) => {
  expect(
    await inProject(npmTool('tsc'), ['--noEmit', '--strict', '--target', 'esnext', '--module', module, 'typed.ts']),
  ).toBe('');
});

test('a model on the GPU fetches at most 80 KB more than the 625, gzipped', () => {
  const sizes = ['webgpu.wasm', 'gpu.js'].map(
    (name) => gzipSync(readFileSync(join(installed, 'dist', 'engine', name))).length,
  );
  expect(sizes[0] + sizes[1]).toBeLessThanOrEqual(705_000);
});

test.each(['relaxed-threads', 'relaxed', 'plain-threads', 'plain'])(
  '%s.wasm is within 1,875 KB, and 625 KB gzipped',
  (name) => {
    const wasm = readFileSync(join(installed, 'dist', 'engine', `${name}.wasm`));
    expect(wasm.length).toBeLessThanOrEqual(1_875_000);
    expect(gzipSync(wasm, { level: 9 }).length).toBeLessThanOrEqual(625_000);
  },
);
