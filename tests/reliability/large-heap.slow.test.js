// Sizes and addresses past 2^31, where a signed 32-bit number goes wrong.
import { closeSync, mkdtempSync, openSync, rmSync, statSync, writeFileSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tensor } from 'weftnn';
import { expectFailure, floats, liveBytes, withModel } from '../api/support.js';
import { caseNames, checkCase } from '../onnx/cases.js';
import { build, op } from '../passes/expressions.js';
import { expectClose } from '../support/compare.js';
import { kernelCases } from '../support/kernel-cases.js';
import { graph, model, node } from '../support/onnx.js';
import { inContext, loadWeft, runWeft } from '../support/oracle.js';
import { fill, MIB, startEngine } from './heap.js';

const GIB = 1024 * MIB;
const folder = mkdtempSync(join(tmpdir(), 'weftnn-large-'));
let heap;
beforeAll(async () => {
  heap = await startEngine(4 * GIB);
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

test('a tensor of 2.25 GiB is made, written, reduced and read at its far end', async () => {
  const rows = 9 * 2 ** 16;
  const all = op.Add(op.Expand('row', [rows, 1024]), 'column');
  const results = [op.Gather(all, BigInt(rows - 1)), op.ReduceMax(all, { keepdims: 0 })];
  const row = tensor(Float32Array.from({ length: 1024 }, (_, i) => i));
  const column = tensor(
    Float32Array.from({ length: rows }, (_, i) => i),
    [rows, 1],
  );
  const feeds = { row, column };
  const [last, most] = Object.values(await runWeft(build(results, feeds, { feeds }).bytes, feeds));
  expect(last.data).toEqual(row.data.map((value) => value + rows - 1));
  expect(most).toEqual(tensor(rows + 1022));
});

test('a tensor of more than 2^31 elements goes in and comes out', async () => {
  const data = new Uint8Array(2 ** 31 + 5);
  data[data.length - 1] = 1;
  const feeds = { x: { dtype: 'uint8', shape: [data.length], data } };
  const { bytes } = build([op.Identity('x'), op.Gather('x', [2 ** 31 + 4]), op.Slice('x', [-2], [2 ** 40])], feeds, {
    feeds,
  });
  const [same, picked, tail] = Object.values(await runWeft(bytes, feeds));
  expect([same.shape, same.data.at(-1), ...picked.data, ...tail.data]).toEqual([[data.length], 1, 1, 0, 1]);
});

test('a model of 2.25 GiB loads from external data, saves as .weft, and loads again', async () => {
  const rows = 9 * 2 ** 24;
  const [onnx, weft] = [join(folder, 'model.onnx'), join(folder, 'model.weft')];
  // All but the last row is a hole in the file.
  const data = openSync(join(folder, 'table.bin'), 'w');
  writeSync(data, Float32Array.of(1, 2, 3, 4), 0, 16, (rows - 1) * 16);
  closeSync(data);
  const externalData = [{ key: 'location', value: 'table.bin' }];
  const initializer = [{ name: 'table', dataType: 1, dims: [rows, 4], dataLocation: 1, externalData }];
  const feeds = { at: tensor([0n, BigInt(rows - 1)]) };
  const lookup = graph({ nodes: [node('Gather', ['table', 'at'], 'y')], inputs: feeds, outputs: { y: floats(2, 4) } });
  writeFileSync(onnx, model({ graph: { ...lookup, initializer } }));

  const expected = { y: tensor([0, 0, 0, 0, 1, 2, 3, 4], [2, 4]) };
  await withModel(onnx, {}, async (loaded) => {
    expect(await loaded.run(feeds)).toEqual(expected);
    await expectFailure(loadWeft(onnx), 'out-of-memory', /cannot allocate 2415919104 bytes/);
    await loaded.save({ to: weft });
  });
  expect(statSync(weft).size).toBeGreaterThan(2 * GIB);
  expect(await runWeft(weft, feeds)).toEqual(expected);
  expect(await liveBytes()).toBe(0);
});

test('a file of 2,000,001 nodes is refused', () => {
  const emptyNodes = Buffer.alloc(2 * 2_000_001, Uint8Array.of(10, 0));
  const graphOfThatLength = Uint8Array.of(8, 8, 58, 0x82, 0x92, 0xf4, 0x01);
  return expectFailure(loadWeft(Buffer.concat([graphOfThatLength, emptyNodes])), 'limit', /more than 2000000 nodes/);
});

describe('with all that is below 2 GiB taken', () => {
  const runKernels = async (cases) => {
    const outputs = [];
    for (const [, feeds, results] of cases) {
      outputs.push(...Object.values(await runWeft(build(results, feeds, { feeds }).bytes, feeds)));
    }
    return outputs;
  };
  const cases = kernelCases();
  let expected;
  beforeAll(async () => {
    expected = await runKernels(cases);
    fill(heap, 64 * MIB)
      .filter((address) => address >= 2 * GIB)
      .forEach(heap.free);
  });

  test('each family of kernels gives the same bits', async () => {
    expectClose(await runKernels(cases), expected, { rtol: 0, atol: 0 });
  });

  test("ONNX's node cases pass", async () => {
    for (const name of caseNames()) await inContext(name, () => checkCase(name));
  });
});
