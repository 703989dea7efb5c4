// What each format keeps, and what a damaged .weft file gets.
import { readFileSync } from 'node:fs';
import { expectClose } from '../support/compare.js';
import { decodeMessage, graph, model, node, operatorModel, tensorOf } from '../support/onnx.js';
import { runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { convert, expectRefusal, FORMATS, jsonBytes, loadError, withModel } from './support.js';

const random = rng(3);
const fixture = (name) => new Uint8Array(readFileSync(new URL(name, import.meta.url)));

const w = random.tensor([64, 64]);
const rows = { dtype: 'float32', shape: ['batch', 64] };
// Both branches use the weight and the same inner names, and two outputs turn out to be one value.
const branch = (op) =>
  graph({ nodes: [node('MatMul', ['x', 'w'], 't', {}, { name: 'n' }), node(op, 't', 'u')], outputs: { u: rows } });
const branching = model({
  nodes: [
    node('If', 'c', 'chosen', { then_branch: branch('Relu'), else_branch: branch('Identity') }),
    node('Identity', 'chosen', 'y'),
    node('Identity', 'chosen', 'z'),
    node('Identity', 'x', 'same'),
  ],
  inputs: { x: rows, c: { dtype: 'bool', shape: [] } },
  outputs: { y: rows, z: rows, same: rows },
  initializers: { w },
  metadata: { labels: 'a "b"\n', empty: '' },
});

describe.each(FORMATS)('%s', (format) => {
  test.each([false, true])('keeps ports, metadata and one copy of a shared weight (optimize: %s)', async (optimize) => {
    const describeModel = ({ inputs, outputs, metadata, parameterCount }) => ({
      inputs,
      outputs,
      metadata,
      parameterCount,
    });
    const saved = await convert(branching, format, { optimize });
    expect(saved.length).toBeLessThan(w.data.byteLength * 1.5);
    expect(await withModel(saved, {}, describeModel)).toEqual(await withModel(branching, {}, describeModel));
    for (const condition of [0, 1]) {
      const feeds = { x: random.tensor([2, 64]), c: tensorOf([condition], [], 'bool') };
      const expected = await runNative(branching, feeds);
      expectClose(await runWeft(saved, feeds), expected);
      if (format === 'onnx') expectClose(await runNative(saved, feeds), expected);
    }
  });

  test('keeps every bit of a weight', async () => {
    const bits = Uint32Array.from({ length: 1000 }, () => random.int(0, 0x7f7fffff));
    const weight = { dtype: 'float32', shape: [1000], data: new Float32Array(bits.buffer) };
    const saved = await convert(model({ outputs: { w: weight }, initializers: { w: weight } }), format);
    expectClose((await runWeft(saved, {})).w, weight, { rtol: 0, atol: 0 });
  });
});

describe('ONNX', () => {
  test.each([
    ['Sigmoid', 13],
    ['Relu', 14],
    ['ReduceMean', 18],
    ['Gelu', 20],
  ])('%s is exported in opset %i', async (op, version) => {
    const { bytes } = operatorModel(op, [random.tensor([2])]);
    const { opsetImport } = decodeMessage('ModelProto', await convert(bytes, 'onnx'));
    expect(opsetImport.map((opset) => [opset.domain, Number(opset.version)])).toEqual([['', version]]);
  });

  test('a whole number in JSON is exported as the float that the operator takes', async () => {
    const nodes = [{ op: 'LeakyRelu', inputs: ['x'], outputs: ['y'], attributes: { alpha: 2 } }];
    const bytes = jsonBytes({ inputs: [{ name: 'x', dtype: 'float32', shape: [1] }], outputs: ['y'], nodes });
    expectClose(await runNative(await convert(bytes, 'onnx'), { x: tensorOf([-3]) }), { y: tensorOf([-6]) });
  });
});

describe('.weft', () => {
  // version-1.weft was made from version-1.json. It must never be made again.
  const file = fixture('version-1.weft');

  test('a file of version 1 loads', async () => {
    const run = (flag) => runWeft(file, { x: tensorOf([1, 2], [1, 2]), flag: tensorOf([flag], [], 'bool') });
    const names = tensorOf(['a', 'é'], [2], 'string');
    expectClose(await run(1), { y: tensorOf([7, -3], [1, 2]), names });
    expectClose(await run(0), { y: tensorOf([1], [1, 1]), names });
  });

  test('a newer version is refused by name', () => {
    const newer = file.slice();
    const view = new DataView(newer.buffer);
    const table = 4 + view.getUint32(4, true);
    const vtable = table - view.getInt32(table, true);
    view.setUint32(table + view.getUint16(vtable + 4, true), 2, true);
    return expectRefusal(newer, 'unsupported', /version 2.*version 1/);
  });

  test('any changed bit is noticed', async () => {
    for (let i = 0; i < file.length; i++) {
      const changed = file.slice();
      changed[i] ^= 1 << random.int(0, 7);
      expect([i, (await loadError(changed))?.code]).toEqual([i, expect.stringMatching(/invalid-model|unsupported/)]);
    }
  });

  test('damage deep in a large weight is noticed', async () => {
    const saved = await convert(model({ outputs: ['w'], initializers: { w: random.tensor([200003]) } }), 'weft');
    expect(await loadError(saved)).toBeUndefined();
    saved[700000] ^= 1;
    await expectRefusal(saved, 'invalid-model', /checksum of its weights/);
  });

  test('a file that is cut is called truncated', async () => {
    for (let length = 12; length < file.length; length += 7) {
      await expectRefusal(file.slice(0, length), 'invalid-model', /truncated/);
    }
  });
});

test('DOT lists a constant that has no name', async () => {
  const nodes = [node('Unsqueeze', 'x', 'z', { axes: [0] })];
  const dot = await convert(model({ nodes, inputs: { x: rows }, outputs: ['z'], opset: 11 }), 'dot');
  expect(String(Buffer.from(dot))).toContain('\\nconstant: int64 [1]');
});

test('DOT escapes names, and has a cluster for each subgraph', async () => {
  const name = 'a"] -> \\b & <c>\n';
  const bytes = model({ nodes: [node('Relu', 'x', 'y', {}, { name })], inputs: { x: rows }, outputs: ['y'] });
  const dot = async (source) => String(Buffer.from(await convert(source, 'dot')));
  expect(await dot(bytes)).toContain('label="Relu\\na\\"] -> \\\\b &amp; <c>\\n"');
  expect((await dot(branching)).match(/subgraph cluster_/g)).toHaveLength(2);
});
