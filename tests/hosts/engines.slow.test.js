// The products under each engine's compiler, and on ARM under emulation, where they take other tiles and instructions.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root, run } from '../../scripts/process.mjs';
import { canEmulateArm, ensureBun, ensureEmulated, ensureNode } from '../../scripts/setup/runtimes.mjs';
import { activations, SPREADS } from '../support/activations.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { operatorModel, tensorOf } from '../support/onnx.js';
import { runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { pack, unpack } from './wire.js';

const TIMEOUT_MS = 600_000;
const random = rng(1);
const of = (op, inputs, attrs) => operatorModel(op, inputs, attrs, { constants: [1, 2, 3] });
const floats = (op, shapes, attrs) =>
  of(
    op,
    shapes.map((shape) => random.tensor(shape)),
    attrs,
  );

function integers(spread) {
  const zeros = [tensorOf([90], [], 'uint8'), random.tensor([29], 'uint8')];
  return of('MatMulInteger', [activations(random, [38, 301], spread, 90), random.tensor([301, 29], 'uint8'), ...zeros]);
}

function blocks(rows) {
  const inputs = [random.tensor([rows, 128]), random.tensor([27, 4, 16], 'uint8'), random.tensor([27, 4])];
  return of('com.microsoft.MatMulNBits', inputs, { K: 128, N: 27, bits: 4, block_size: 32 });
}

const MODELS = {
  'a product': floats('MatMul', [
    [23, 541],
    [541, 59],
  ]),
  'a product of one row': floats('MatMul', [
    [1, 77],
    [77, 100],
  ]),
  'a convolution': floats(
    'Conv',
    [
      [1, 5, 9, 11],
      [20, 5, 3, 3],
    ],
    { pads: [1, 1, 1, 1] },
  ),
  'a depthwise convolution': floats(
    'Conv',
    [
      [1, 20, 9, 11],
      [20, 1, 3, 3],
    ],
    { group: 20, pads: [1, 1, 1, 1] },
  ),
  'a 4-bit token': blocks(1),
  'a 4-bit prompt': blocks(13),
  ...Object.fromEntries(Object.keys(SPREADS).map((spread) => [`integers, ${spread}`, integers(spread)])),
};

// `fuses` says whether relaxed SIMD's multiply-add rounds once, as it does in the Node that runs these tests.
const ENGINES = [
  { name: 'Node 20', command: async () => [await ensureNode(20)], lacksRelaxed: true },
  { name: 'Node 22', command: async () => [await ensureNode(22)], fuses: true },
  { name: 'Node 24', command: async () => [await ensureNode(24)], fuses: true },
  { name: 'Bun', command: async () => [await ensureBun()] },
  { name: 'Node on ARM', command: () => ensureEmulated('node'), fuses: true, emulated: true },
  { name: 'Bun on ARM', command: () => ensureEmulated('bun'), emulated: true },
];

const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
beforeAll(() => writeFileSync(join(folder, 'models.json'), pack(MODELS)));
afterAll(() => rmSync(folder, { recursive: true }));

async function runIn([program, ...args], binary) {
  const files = ['models.json', 'results.json'].map((name) => join(folder, name));
  await run(program, [...args, join(root, 'tests', 'hosts', 'engine-child.js'), binary, ...files], { stdio: 'pipe' });
  return unpack(readFileSync(files[1], 'utf8'));
}

for (const { name, command, lacksRelaxed, fuses, emulated } of ENGINES) {
  (emulated && !canEmulateArm() ? test.skip : test).each(
    lacksRelaxed ? ['plain-threads'] : ['plain-threads', 'relaxed-threads'],
  )(
    `${name}, with the %s binary`,
    async (binary) => {
      const results = await runIn(await command(), binary);
      for (const [model, { bytes, feeds }] of Object.entries(MODELS)) {
        const { first, last } = results[model];
        const expected = await runNative(bytes, feeds);
        if (last.dtype === 'int32') expectClose({ y0: last }, expected);
        else expectCloseToScale({ y0: last }, expected, 1e-4);
        const here = binary.startsWith('plain') || fuses ? (await runWeft(bytes, feeds, { binary })).y0 : last;
        for (const { data } of [first, last]) expect({ [model]: [...data] }).toEqual({ [model]: [...here.data] });
      }
    },
    TIMEOUT_MS,
  );
}
