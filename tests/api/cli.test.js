import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readNpy, writeNpy } from '../../dist/cli/npy.js';
import { root } from '../../scripts/process.mjs';
import { NPY_CASES, npy } from '../support/npy.js';
import { node, model as onnxModel } from '../support/onnx.js';
import { rng } from '../support/random.js';

const dir = mkdtempSync(join(tmpdir(), 'weftnn-cli-'));
afterAll(() => rmSync(dir, { recursive: true }));

const main = join(root, JSON.parse(readFileSync(join(root, 'package.json'))).bin.weftnn);
const cli = (line, input) =>
  spawnSync(process.execPath, [main, ...line.split(' ')], { cwd: dir, input, encoding: 'utf8' });
const put = (name, content) => writeFileSync(join(dir, name), content);

function json(line, input) {
  const { status, stdout, stderr } = cli(`${line} --json`, input);
  expect([status, stderr]).toEqual([0, '']);
  return JSON.parse(stdout);
}

const HOSTILE = '../y\u001b[2J';
const TOKENS = { dtype: 'int64', shape: ['batch_size', 'length'] };
put(
  'neg.onnx',
  onnxModel({
    nodes: [node('Neg', ['x'], [HOSTILE])],
    inputs: { x: { dtype: 'int64', shape: ['n', 2] } },
    outputs: [HOSTILE],
  }),
);
put(
  'embed.onnx',
  onnxModel({
    nodes: [
      node('Gather', ['table', 'ids'], ['rows']),
      node('Tanh', ['rows'], ['y']),
      node('Identity', ['mask'], ['seen']),
    ],
    inputs: { ids: TOKENS, mask: TOKENS },
    initializers: { table: rng(1).tensor([64, 64]) },
    outputs: ['y', 'seen'],
  }),
);

describe('.npy', () => {
  test.each(NPY_CASES)('%s %s is read, and written back', (descr, shape, hex, order, dtype, values) => {
    const tensor = readNpy(npy(descr, shape, hex, order));
    for (const read of [tensor, readNpy(Buffer.concat(writeNpy(tensor)))]) {
      expect([read.dtype, read.shape, [...read.data]]).toEqual([dtype, shape.match(/\d+/g)?.map(Number) ?? [], values]);
    }
  });

  test.each([
    [npy("'<f4'", '(2,)', '00000000'), /takes 8 bytes, but the file has 4/],
    [npy("'<f4'", '(99999999999, 9)', ''), /but the file has 0/],
    [npy("'<f4'", '(-1,)', ''), /no valid "shape"/],
    [npy("'<f4'", '(0, 99999999999999999999)', ''), /impossible size/],
    [npy("'<U1'", '()', '00001100'), /0x110000, which is not a Unicode character/],
    [npy("'|O'", '(1,)', ''), /pickled/],
    [npy("'<c8'", '()', ''), /"<c8"/],
    [npy("[('a', '<f4')]", '()', ''), /records/],
    [npy("'<f4'", '()', '').subarray(0, 40), /truncated/],
  ])('bad file %# is refused', (file, message) => {
    expect(() => readNpy(file)).toThrow(message);
  });
});

test('inspect describes a model, and prints its names as text', () => {
  expect(json('inspect embed.onnx --no-optimize')).toMatchObject({
    inputs: [{ name: 'ids', ...TOKENS }, { name: 'mask' }],
    parameterCount: 4096,
    operators: { Gather: 1, Tanh: 1, Identity: 1 },
  });
  expect(cli('inspect neg.onnx --plan').stdout).toMatch(/^[ -~\n]+y\\u001b[ -~\n]+$/);
  expect(cli('inspect neg.onnx --dot').stdout).toMatch(/^digraph[ -~\n]+$/);
});

test('run makes up valid ids and masks, and gives inner values', () => {
  const { outputs, madeUp } = json('run embed.onnx --dim batch=2 --dim length=3 --output rows --output seen');
  expect(madeUp).toEqual({ ids: 'int64[2, 3]', mask: 'int64[2, 3]' });
  expect([outputs.rows.shape, outputs.seen.data]).toEqual([
    [2, 3, 64],
    [1, 1, 1, 1, 1, 1],
  ]);
  expect(json('run embed.onnx --inputs -', '{"ids": [[1, 2]]}').madeUp).toEqual({ mask: 'int64[1, 2]' });
});

test.each([
  ['a BOM and CRLF', '\ufeff[\r\n[1, 9007199254740993]\r\n]\r\n'],
  ['UTF-16', Buffer.from('\ufeff{"data": [1, "9007199254740993"], "shape": [1, 2]}', 'utf16le')],
  ['big-endian .npy of another type', npy("'>u8'", '(1, 2)', '00000000000000010020000000000001')],
])('run reads %s', (_, content) => {
  const { outputs } = json('run neg.onnx --input x=-', content);
  expect(outputs).toEqual({ [HOSTILE]: { dtype: 'int64', shape: [1, 2], data: [-1, '-9007199254740993'] } });
});

test("run saves into the folder that it was given, whatever the outputs' names", () => {
  const { files } = json('run neg.onnx --input - --out results', '[[1, 2]]');
  expect(files).toEqual([join('results', readdirSync(join(dir, 'results'))[0])]);
  expect(readFileSync(join(dir, files[0]))).toEqual(npy("'<i8'", '(1, 2)', 'fffffffffffffffffeffffffffffffff'));
});

test('convert narrows the weights, and measures the cost', () => {
  const { format, bytes, weights, outputs } = json('convert embed.onnx small.weft --weights int8 --fix batch_size=1');
  expect([format, bytes]).toEqual(['weft', readFileSync(join(dir, 'small.weft')).length]);
  expect(weights).toMatchObject([{ name: 'table', dtype: 'int8' }]);
  expect(outputs[0].relativeError).toBeGreaterThan(0);
  expect(outputs[0].relativeError).toBeLessThan(0.05);
  expect(outputs[1]).toEqual({ name: 'seen', maxError: 0, relativeError: 0 });
});

test('profile gives rows and a trace', () => {
  const { nodes, runMs } = json('profile embed.onnx --runs 2 --filter gather --trace trace.json');
  expect([nodes.map(({ op }) => op), runMs.length]).toEqual([['Gather'], 2]);
  expect(JSON.parse(readFileSync(join(dir, 'trace.json'))).traceEvents[0].name).toBe('Gather');
});

test('help needs no model', () => {
  expect(cli('--help')).toMatchObject({ status: 0, stdout: expect.stringContaining('convert MODEL OUT') });
  expect(cli('run --help')).toMatchObject({ status: 0, stdout: expect.stringContaining('--dim NAME=SIZE') });
});

test.each([
  ['train', 2, /no command "train"/],
  ['run neg.onnx --fast', 2, /--fast/],
  ['convert neg.onnx out.txt', 2, /give --format/],
  ['run neg.onnx --dim batch=1', 2, /no input has a dimension "batch"; they have "n"/],
  ['inspect absent.onnx --json', 1, /^\{"error":\{"code":"io"/],
  ['run neg.onnx --input -', 1, /line 3/, '[\n[1, 2],\n[3 4]]'],
  ['run neg.onnx --input -', 1, /element 0 is 0.5, which is not a value of int64/, npy("'>f2'", '(1, 2)', '38003c00')],
])('%s fails with status %d and %s', (line, status, message, ...[input]) => {
  expect(cli(line, input)).toMatchObject({ status, stdout: '', stderr: expect.stringMatching(message) });
});
