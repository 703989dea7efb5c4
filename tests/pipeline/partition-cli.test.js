import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatProfile, parseProfile } from 'weftnn/pipeline';
import { root } from '../../scripts/process.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { model, node } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { graphOf } from './cost-graphs.js';

const dir = mkdtempSync(join(tmpdir(), 'weftnn-partition-'));
afterAll(() => rmSync(dir, { recursive: true }));

const cli = (line) =>
  spawnSync(process.execPath, [join(root, 'dist/cli/main.js'), 'partition', ...line.split(' ')], {
    cwd: dir,
    encoding: 'utf8',
  });
const read = (path) => readFileSync(join(dir, path));

function json(line) {
  const { status, stdout, stderr } = cli(`${line} --json`);
  expect([status, stderr]).toEqual([0, '']);
  return JSON.parse(stdout);
}

const text = await formatProfile(
  graphOf('in a b c d', {
    in: { description: 'Input', forwardMs: 99 },
    b: { activationBytes: 1e6 },
    d: { backwardMs: 0.5 },
  }),
);
writeFileSync(join(dir, 'profile'), Buffer.from(`\ufeff${text}`, 'utf16le'));
writeFileSync(join(dir, 'bad.txt'), text.replace('0.500', '0,500'));

test('plans a profile, and writes the plan and its pictures', async () => {
  const plan = json('profile --stages 2 --out out');
  expect(plan.stages.map(({ nodes }) => nodes.join(' '))).toEqual(['in a b', 'c d']);
  expect(readdirSync(join(dir, 'out')).sort().join(' ')).toBe(
    'plan.dot plan.json profile.txt report.html stage-0.txt stage-1.txt',
  );
  expect((await parseProfile(read('out/profile.txt'))).nodes.map(({ stage }) => stage)).toEqual([0, 0, 0, 1, 1]);
});

test('takes sizes with units, and prints tables', () => {
  const { stdout } = cli('profile --stages 2 --bandwidth 100MB/s --memory 1GiB');
  expect(stdout).toMatch(/takes 3 ms\. No plan is faster\..*single worker.*Simulated with 1f1b/s);
});

test.each([
  ['bad.txt --stages 2', 1, /bad\.txt: line 5: .*decimal comma/],
  ['missing.txt --stages 2', 1, /missing\.txt/],
  ['profile --stages 2 --memory 1k', 1, /no plan fits/],
  ['profile', 2, /expected --stages/],
  ['profile --stages 2 --bandwidth 10Gb', 2, /expected bytes/],
])('refuses %s', (line, status, message) =>
  expect(cli(line)).toMatchObject({ status, stdout: '', stderr: expect.stringMatching(message) }),
);

test.each(['--runs 1', '--estimate'])(
  "with %s, writes stages that give the model's result in onnxruntime",
  async (flag) => {
    const random = rng(1);
    const feeds = { x: random.tensor([8, 32]) };
    const bytes = model({
      nodes: [node('MatMul', ['x', 'v'], ['a']), node('Softmax', ['a'], ['b']), node('MatMul', ['b', 'w'], ['y'])],
      inputs: feeds,
      outputs: ['y'],
      initializers: { v: random.tensor([32, 32]), w: random.tensor([32, 32]) },
    });
    writeFileSync(join(dir, 'model.onnx'), bytes);
    expect(json(`model.onnx --stages 2 --out cut ${flag}`).options.mode).toBe('inference');
    const { y } = await runNative(read('cut/stage-1.onnx'), await runNative(read('cut/stage-0.onnx'), feeds));
    expectCloseToScale(y, (await runNative(bytes, feeds)).y, 1e-5);
  },
);
