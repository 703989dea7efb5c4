// Reading ONNX: encodings, scopes, functions, external data, and files that are not what they should be.
import { gzipSync } from 'node:zlib';
import { expectClose } from '../support/compare.js';
import {
  attributeRef,
  decodeMessage,
  encodeMessage,
  float,
  floats,
  graph,
  long,
  model,
  node,
  sparse,
  tensorOf,
} from '../support/onnx.js';
import { checkModel, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { expectRefusal, loadError, utf8, withModel } from './support.js';

const random = rng(2);
const x = tensorOf([1, -2, 3]);
const yes = tensorOf([1], [], 'bool');
const unary = (nodes, more) => model({ nodes, inputs: { x }, outputs: ['y'], ...more });

/** A model whose output is one initializer, given as a TensorProto. */
const holding = (proto) => model({ graph: { ...graph({ outputs: ['w'] }), initializer: [{ name: 'w', ...proto }] } });
const readBack = async (bytes, options) => (await runWeft(bytes, {}, options)).w;

describe('tensors', () => {
  test.each([
    ['float32', 1, { floatData: [1.5, -2, 0] }, [1.5, -2, 0]],
    ['uint8', 2, { int32Data: [0, 128, 255] }, [0, 128, 255]],
    ['int8', 3, { int32Data: [-128, -1, 127] }, [-128, -1, 127]],
    ['uint16', 4, { int32Data: [0, 1, 65535] }, [0, 1, 65535]],
    ['int16', 5, { int32Data: [-32768, 1, 300] }, [-32768, 1, 300]],
    ['int32', 6, { int32Data: [-(2 ** 31), 0, 7] }, [-(2 ** 31), 0, 7]],
    ['int64', 7, { int64Data: [-(2n ** 63n), 2n ** 62n + 1n, 0n].map(long) }, [-(2n ** 63n), 2n ** 62n + 1n, 0n]],
    ['string', 8, { stringData: ['', 'é', 'abc'].map((text) => Buffer.from(text)) }, ['', 'é', 'abc']],
    ['bool', 9, { int32Data: [0, 1, 1] }, [0, 1, 1]],
    ['bool', 9, { rawData: Buffer.from([0, 255, 2]) }, [0, 1, 1]],
    ['float16', 10, { int32Data: [0x3c00, 0xc000, 0] }, [1, -2, 0]],
    ['float64', 11, { doubleData: [0.1, 1e300, -1] }, [0.1, 1e300, -1]],
    ['uint32', 12, { uint64Data: [2 ** 32 - 1, 0, 1] }, [2 ** 32 - 1, 0, 1]],
    ['uint64', 13, { uint64Data: [2n ** 64n - 1n, 0n, 1n].map(long) }, [2n ** 64n - 1n, 0n, 1n]],
    ['bfloat16', 16, { int32Data: [0x3f80, 0xc000, 0] }, [1, -2, 0]],
    ['int4', 22, { int32Data: [0x8f, 0x07] }, [-1, -8, 7]],
    ['uint2', 25, { int32Data: [0b100111] }, [3, 1, 2]],
  ])('%s in a typed field', async (dtype, dataType, fields, values) => {
    expectClose(await readBack(holding({ dataType, dims: [3], ...fields })), tensorOf(values, [3], dtype), {
      rtol: 0,
      atol: 0,
    });
  });

  test.each([0, 1, 8191, 8193, 100003])('%i floats, raw or not', async (count) => {
    const { data } = random.tensor([count]);
    for (const fields of [{ rawData: Buffer.from(data.buffer) }, { floatData: [...data] }]) {
      const read = await readBack(holding({ dataType: 1, dims: [count], ...fields }));
      expect(Buffer.from(read.data.buffer).equals(Buffer.from(data.buffer))).toBe(true);
    }
  });

  test.each([
    [{ dims: [3], rawData: Buffer.alloc(8) }, 'invalid-model', /"w".*float32 \[3\]/],
    [{ dims: [3], floatData: [1, 2, 3, 4] }, 'invalid-model', /"w".*float32 \[3\]/],
    [{ dims: [2 ** 29], floatData: [1] }, 'invalid-model', /not the size/],
    [{ dims: [-1] }, 'invalid-model', /dimension -1/],
    [{ dims: [2 ** 40, 2 ** 40] }, 'limit', /"w"/],
    [{ dims: Array(13).fill(1), floatData: [1] }, 'limit', /"w"/],
    [{ dims: [1], dataType: 14, floatData: [1, 2] }, 'unsupported', /"w"/],
    [{ dims: [1], dataType: 0 }, 'invalid-model', /no element type/],
  ])('%j is refused', (proto, code, message) => expectRefusal(holding({ dataType: 1, ...proto }), code, message));

  const sparseModel = (indices, values = tensorOf([5, 7])) =>
    model({ outputs: ['w'], initializers: { w: sparse({ values, indices, shape: [2, 3] }) } });

  test('sparse initializers have offsets or coordinates', async () => {
    const offsets = tensorOf([1, 5], [2], 'int64');
    for (const indices of [offsets, tensorOf([0, 1, 1, 2], [2, 2], 'int64')]) {
      expectClose(await readBack(sparseModel(indices)), tensorOf([0, 5, 0, 0, 0, 7], [2, 3]));
    }
    const strings = await readBack(sparseModel(offsets, tensorOf(['a', 'b'], [2], 'string')));
    expect(strings.data).toEqual(['', 'a', '', '', '', 'b']);
    await expectRefusal(sparseModel(tensorOf([1, 6], [2], 'int64')), 'invalid-model', /index 6/);
    await expectRefusal(sparseModel(tensorOf([1], [1], 'int64')), 'invalid-model', /2 values/);
  });

  test.each([
    { value_int: 2n ** 62n + 1n },
    { value_ints: [1, 2] },
    { value_float: 0.5 },
    { value_floats: floats([1, 2]) },
    { value_string: 'a' },
    { value_strings: ['a', ''] },
  ])('Constant with %o', (attributes) =>
    checkModel(
      model({ nodes: [node('Constant', [], 'c', attributes), node('Identity', 'c', 'y')], outputs: ['y'] }),
      {},
    ),
  );
});

describe('external data', () => {
  const external = (entries) =>
    holding({
      dataType: 1,
      dims: [2],
      dataLocation: 1,
      externalData: Object.entries(entries).map(([key, value]) => ({ key, value })),
    });
  const file = new Uint8Array(new Float32Array([1, 2, 3, 4]).buffer);

  test.each(['data/w.bin', './data//w.bin', 'data\\w.bin'])('is read from %s', async (location) => {
    const bytes = external({ location, offset: '4', length: '8' });
    expectClose(await readBack(bytes, { externalData: { 'data/w.bin': file } }), tensorOf([2, 3]));
  });

  test.each([
    '',
    '/w',
    '../w',
    'a/../../w',
    '..\\w',
    '\\\\a\\w',
    'C:w',
    'file:w',
    '%2e%2e/w',
    '.\t./w',
    ' /w',
    '.. /w',
  ])('may not be at %j', (location) =>
    expectRefusal(external({ location }), 'invalid-model', /inside the model's folder/),
  );

  test.each([{ offset: '-4' }, { offset: '1e3' }, { length: '4' }])('may not have %j', (entries) =>
    expectRefusal(external({ location: 'w.bin', ...entries }), 'invalid-model', /size/),
  );
});

describe('graphs', () => {
  test('nodes come in any order', () =>
    checkModel(unary([node('Add', ['a', 'b'], 'y'), node('Neg', 'b', 'a'), node('Exp', 'x', 'b')]), { x }));

  test.each([3, 8, 99])('an initializer that is also an input is a weight, in IR version %i', (irVersion) => {
    const fields = { inputs: { x, w: x }, initializers: { w: x }, irVersion, opset: irVersion === 99 ? 99 : 8 };
    return withModel(unary([node('Add', ['x', 'w'], 'y')], fields), {}, async (loaded) => {
      expect(loaded.inputs.map(({ name }) => name)).toEqual(['x']);
      expectClose((await loaded.run({ x })).y, tensorOf([2, -4, 6]));
    });
  });

  test('symbols and metadata are kept', () => {
    const inputs = { x: { dtype: 'float32', shape: ['batch', 3] } };
    return withModel(unary([node('Relu', 'x', 'y')], { inputs, metadata: { labels: 'a,b' } }), {}, (loaded) => {
      expect(loaded.inputs[0].shape).toEqual(['batch', 3]);
      expect(JSON.stringify(loaded.metadata)).toContain('"labels":"a,b"');
    });
  });

  const branch = (nodes, output) => graph({ nodes, outputs: { [output]: x } });
  const choice = (output, then, otherwise) => node('If', 'c', output, { then_branch: then, else_branch: otherwise });

  test.each([0, 1])('subgraphs capture from any depth (%i)', (condition) => {
    const inner = choice('t', branch([node('Add', ['x', 'near'], 'u')], 'u'), branch([node('Neg', 'w', 'u')], 'u'));
    const outer = choice('y', branch([node('Exp', 'x', 'near'), inner], 't'), branch([node('Abs', 'far', 't')], 't'));
    const feeds = { x, c: tensorOf([condition], [], 'bool') };
    return checkModel(unary([node('Mul', ['x', 'w'], 'far'), outer], { inputs: feeds, initializers: { w: x } }), feeds);
  });

  test('an inner name hides an outer one', async () => {
    const then = graph({ nodes: [node('Neg', 'x', 't')], initializers: { x: tensorOf([5, 6, 7]) }, outputs: ['t'] });
    const bytes = unary([choice('y', then, branch([], 'x'))], { inputs: { x, c: yes } });
    expectClose((await runWeft(bytes, { x, c: yes })).y, tensorOf([-5, -6, -7]));
    expectClose((await runWeft(bytes, { x, c: tensorOf([0], [], 'bool') })).y, x);
  });

  test('an unnamed output of Split still counts', async () => {
    const bytes = unary([node('Split', 'x', ['y', '', ''])], { opset: 13 });
    expectClose((await runWeft(bytes, { x })).y, tensorOf([1]));
  });

  test.each([
    [[node('Relu', 'missing', 'y')], 'invalid-model', /"y" \(Relu\).*"missing"/],
    [[node('Relu', 'x', 'z')], 'invalid-model', /"y"/],
    [[node('Relu', 'x', 'y'), node('Neg', 'x', 'y')], 'invalid-model', /"y" is defined more than once/],
    [[node('Relu', 'z', 'y'), node('Neg', 'y', 'z')], 'invalid-model', /cycle/],
    [[node('weft.Conv', 'x', 'y')], 'unsupported', /internal/],
    [[{ ...node('Relu', 'x', 'y'), opType: 'weft.Conv' }], 'unsupported', /internal/],
  ])('a bad graph is refused (%#)', (nodes, code, message) => expectRefusal(unary(nodes), code, message));

  test('nesting is limited', () => {
    // protobufjs refuses to nest so deeply, so each graph is wrapped by hand: in an attribute, a node and a graph.
    const wrap = (field, bytes) => [(field << 3) | 2, (bytes.length & 127) | 128, bytes.length >> 7, ...bytes];
    let inner = [];
    for (let i = 0; i < 1000; i++) inner = wrap(1, wrap(5, wrap(6, inner)));
    return expectRefusal(Uint8Array.from([8, 8, ...wrap(7, inner)]), 'limit', /nested/);
  });
});

describe('functions', () => {
  const fn = (name, nodes, more) => ({ name, domain: 'local', inputs: ['a'], outputs: ['b'], nodes, ...more });
  const leaky = fn('Leaky', [node('LeakyRelu', 'a', 'b', { alpha: attributeRef('slope', 'f') })], {
    defaults: { slope: 0.25 },
  });
  const twice = fn(
    'Twice',
    [node('local.Leaky', 'a', 'x', { slope: attributeRef('k', 'f') }), node('local.Leaky', 'x', 'b')],
    { attributes: ['k'] },
  );

  test.each([{}, { k: float(2) }])('attributes pass through calls, or take defaults: %j', (attributes) => {
    const nodes = [node('local.Twice', 'x', 'a', attributes), node('local.Leaky', 'a', 'y', { slope: 0.5 })];
    return checkModel(unary(nodes, { functions: [leaky, twice] }), { x });
  });

  const run = async (nodes, functions, more) => (await runWeft(unary(nodes, { functions, ...more }), { x })).y;

  test('a body has its own opset', async () => {
    const old = fn('Old', [node('Unsqueeze', 'a', 'b', { axes: [0] })], { opset: 11 });
    expectClose(await run([node('local.Old', 'x', 'y')], [old]), { ...x, shape: [1, 3] });
  });

  test('overloads are told apart', async () => {
    const functions = ['Neg', 'Abs'].map((op) => fn('F', [node(op, 'a', 'b')], { overload: op }));
    expectClose(await run([{ ...node('local.F', 'x', 'y'), overload: 'Neg' }], functions), tensorOf([-1, 2, -3]));
  });

  test('inputs and outputs may be omitted, or be the same', async () => {
    const clip = fn('F', [node('Clip', ['a', 'low', 'high'], 'b')], {
      inputs: ['a', 'low', 'high'],
      outputs: ['b', 'a'],
    });
    const nodes = [
      node('local.F', ['x', '', 'two'], ['c', 'd']),
      node('local.F', 'd', ['', 'e']),
      node('Add', ['c', 'e'], 'y'),
    ];
    expectClose(await run(nodes, [clip], { initializers: { two: tensorOf([2], []) } }), tensorOf([2, -4, 5]));
  });

  test("a graph that is passed in sees the caller's names", async () => {
    const branches = { then_branch: attributeRef('body', 'g'), else_branch: graph({ outputs: ['x'] }) };
    const nodes = [node('Abs', 'a', 'x'), node('Constant', [], 'c', { value: yes }), node('If', 'c', 'b', branches)];
    const call = node('local.F', 'x', 'y', { body: graph({ nodes: [node('Neg', 'x', 't')], outputs: ['t'] }) });
    expectClose(await run([call], [fn('F', nodes, { attributes: ['body'] })]), tensorOf([-1, 2, -3]));
  });

  test('recursion is refused', () => {
    const functions = [fn('F', [node('local.G', 'a', 'b')]), fn('G', [node('local.F', 'a', 'b')])];
    return expectRefusal(unary([node('local.F', 'x', 'y')], { functions }), 'invalid-model', /local.F calls itself/);
  });

  test('a small file cannot stand for billions of nodes', () => {
    const doubled = (op) => [node(op, 'a', 't'), node(op, 't', 'b')];
    const functions = Array.from({ length: 40 }, (_, i) => fn(`F${i}`, doubled(i === 0 ? 'Neg' : `local.F${i - 1}`)));
    return expectRefusal(unary([node('local.F39', 'x', 'y')], { functions }), 'limit', /nodes/);
  });
});

describe('other files', () => {
  const whole = unary([node('Add', ['x', 'w'], 'y')], { initializers: { w: x } });
  const latin1 = (text) => new Uint8Array(Buffer.from(text, 'latin1'));

  test.each([
    [/empty/, new Uint8Array(0)],
    [/HTML/, utf8('\n<!DOCTYPE html><html></html>')],
    [/JSON, but not a model/, utf8('{"error": "Entry not found"}')],
    [/text that starts "Entry not found"/, utf8('Entry not found\n')],
    [/Git LFS/, utf8('version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n')],
    [/zip/, latin1('PK\x03\x04\0\0\0\0')],
    [/pickle/, latin1('\x80\x02\x8a\nl\xfc')],
    [/TensorFlow Lite/, latin1('\x1c\0\0\0TFL3\0\0')],
    [/safetensors/, latin1('\x08\x01\0\0\0\0\0\0{"a":{}}')],
    [/GGUF/, latin1('GGUF\x03\0\0\0')],
    [/gzip/, new Uint8Array(gzipSync(whole))],
    [/other format/, new Uint8Array(100)],
    [/no graph/, encodeMessage('ModelProto', { irVersion: 8 })],
  ])('%s', (message, bytes) => expectRefusal(bytes, 'invalid-model', message));

  test.each([
    { producerName: '\0\0\0\0{' },
    { producerName: ' my WEFT' },
    { producerVersion: 'TFL3' },
    { modelVersion: 0, docString: 'a WEFT' },
  ])('a model whose text spells a signature is read: %j', async (fields) => {
    const { irVersion, graph, opsetImport } = decodeMessage('ModelProto', whole);
    const bytes = encodeMessage('ModelProto', { irVersion, graph, opsetImport, ...fields });
    expect(await runWeft(bytes, { x })).toEqual(await runWeft(whole, { x }));
  });

  test.each(['ai.onnx.Relu', '.Relu'])('the operator type %s is refused', (opType) => {
    const fields = decodeMessage('ModelProto', unary([node('Relu', 'x', 'y')]));
    fields.graph.node[0].opType = opType;
    return expectRefusal(encodeMessage('ModelProto', fields), 'unsupported', /names the default domain/);
  });

  test('a file that is cut anywhere is called truncated', async () => {
    for (let length = 1; length < whole.length; length++) {
      await expectRefusal(whole.slice(0, length), 'invalid-model', /truncated/);
    }
  });

  test('a changed byte gives a model or an error, and the engine lives on', async () => {
    for (let i = 0; i < 600; i++) {
      const changed = whole.slice();
      changed[random.int(0, whole.length - 1)] = random.int(0, 255);
      expect(String((await loadError(changed))?.code)).toMatch(
        /^(undefined|invalid-model|unsupported|limit|operator-failed)$/,
      );
    }
    await checkModel(whole, { x });
  });
});

test('of two kinds of type, the last counts', async () => {
  const proto = decodeMessage('ModelProto', unary([node('Identity', 'x', 'y')]));
  const { type } = proto.graph.input[0];
  proto.graph.input[0].type = { ...type, sequenceType: { elemType: type } };
  await withModel(encodeMessage('ModelProto', proto), {}, ({ inputs }) => expect(inputs[0].kind).toBe('sequence'));
});

test('a weight is no input, even if it comes in a later part of the graph', async () => {
  const weights = encodeMessage('ModelProto', { graph: graph({ initializers: { x } }) });
  const bytes = Buffer.concat([unary([node('Neg', 'x', 'y')]), weights]);
  await withModel(bytes, {}, (loaded) => expect(loaded.inputs).toEqual([]));
  await checkModel(bytes, {});
});
