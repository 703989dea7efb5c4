// ONNX's conformance cases on the GPU. Every shader that they and the other cases make must also pass naga.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadGenerator } from 'weftnn/generate';
import { root } from '../../scripts/process.mjs';
import { ensureDeno } from '../../scripts/setup/runtimes.mjs';
import { bytesOf, GGUF_KEYS, gguf, ggufTensors } from '../generate/tiny.js';
import { caseNames, checkCase, exclusionOf, readCase } from '../onnx/cases.js';
import { build, named, op, withModel } from '../passes/expressions.js';
import { kernelCases } from '../support/kernel-cases.js';
import { rng } from '../support/random.js';
import { runWeft } from '../support/weft.js';
import { leftToCpu, onBareDevice } from './support.js';

const TIMEOUT_MS = 900_000;
const onGpu = onBareDevice();
const onSoftware = onBareDevice('software');
const names = caseNames().filter((name) => !exclusionOf(name));
const shaders = [];

beforeAll(() => {
  for (const { device } of [onGpu, onSoftware]) {
    const create = device.createShaderModule.bind(device);
    device.createShaderModule = (descriptor) => shaders.push(descriptor) && create(descriptor);
  }
});

test.each(names)('%s', (name) => checkCase(name, 'node', onGpu));

test.each(names.filter((name) => /conv|gemm|matmul|einsum/.test(name)))('%s, with the product for software', (name) =>
  checkCase(name, 'node', onSoftware),
);

test(
  'most of the cases have shaders for all their operators',
  async () => {
    let count = 0;
    for (const name of names) {
      await withModel(readCase(name).bytes, onGpu, async (model) => {
        const usesGpu = (await model.plan()).some(({ device }) => device === 'webgpu');
        if (usesGpu && (await leftToCpu(model)).length === 0) count++;
      });
    }
    expect(count).toBeGreaterThanOrEqual(927);
  },
  TIMEOUT_MS,
);

test(
  'naga accepts every shader',
  async () => {
    for (const [, feeds, results] of kernelCases()) {
      for (const options of [onGpu, onSoftware]) await runWeft(build(results, feeds, { feeds }).bytes, feeds, options);
    }
    for (const dtype of ['float16', 'uint8', 'int64']) {
      const x = rng(1).tensor([3, 5], dtype);
      await withModel(build(named('y', op.Transpose('x')), { x }, { feeds: { x } }).bytes, onGpu, async (model) =>
        (await model.run({ x }, { resident: ['y'] })).y.dispose(),
      );
    }
    for (const options of [onGpu, { ...onSoftware, kvCache: 'float16' }]) {
      const llm = await loadGenerator(gguf(GGUF_KEYS, ggufTensors(true)), options);
      const settings = { maxTokens: 3, ignoreEos: true, repetitionPenalty: 2 };
      // The second text outgrows the cache's buffer.
      for (const count of [1, 20]) await llm.complete(bytesOf('a long prompt. '.repeat(count)), settings);
      await llm.dispose();
    }
    const files = readdirSync(join(root, 'src', 'gpu', 'shaders')).map((file) => file.replace('.wgsl', ''));
    expect([...new Set(shaders.flatMap(({ label }) => label.split(' ')))].sort()).toEqual(files.sort());

    const faulty = { label: 'faulty', code: 'fn f() -> f32 { return true; }' };
    const script = join(root, 'tests', 'gpu', 'naga.js');
    const input = JSON.stringify([faulty, ...shaders]);
    const { stdout, stderr } = spawnSync(await ensureDeno(), ['run', '--no-config', '--unstable-webgpu', script], {
      input,
      encoding: 'utf8',
      env: process.env,
    });
    if (!stdout) throw new Error(stderr);
    expect(JSON.parse(stdout)).toEqual([expect.stringMatching(/^faulty/)]);
  },
  TIMEOUT_MS,
);
