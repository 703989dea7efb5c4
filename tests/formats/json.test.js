// JSON graphs as people write and save them.
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/weft.js';
import { convert, expectRefusal, jsonBytes, utf8 } from './support.js';

const TEXT = `{
  // A comment may hold "quotes" and NaN.
  "nodes": [
    {"attributes": {"alpha": 2}, "outputs": ["größe😀"], "inputs": ["sum"], "op": "LeakyRelu"},
    {"op": "Add", "inputs": ["x", "NaN"], "outputs": ["sum"]} /* So may this one: ". */
  ],
  "outputs": ["größe😀"],
  "constants": {"NaN": [[1, 2], [3, -4.5]]},
  "inputs": [{"shape": ["n", 2], "name": "x", "dtype": "float32"}]
}`;

const utf16 = (text) => Buffer.from(text, 'utf16le');

test.each([
  ['UTF-8', Buffer.from(TEXT)],
  ['a BOM and CRLF', Buffer.from(`\ufeff${TEXT.replaceAll('\n', '\r\n')}\r\n`)],
  ['UTF-16LE', utf16(`\ufeff${TEXT}`)],
  ['UTF-16BE', utf16(`\ufeff${TEXT}`).swap16()],
  ['UTF-16LE without a BOM', utf16(TEXT)],
  ['UTF-16BE without a BOM', utf16(TEXT).swap16()],
])('%s', async (_, bytes) => {
  const results = await runWeft(new Uint8Array(bytes), { x: tensorOf([1, 1], [1, 2]) });
  expectClose(results, { 'größe😀': tensorOf([2, 3, 4, -7], [2, 2]) });
});

test.each([
  ['ends within a character', utf16(TEXT).subarray(0, -1)],
  ['has half of a surrogate pair', utf16(TEXT.replaceAll('😀', '\ud83d'))],
])('UTF-16 that %s is refused', (_, bytes) =>
  expect(runWeft(new Uint8Array(bytes), {})).rejects.toMatchObject({
    code: 'invalid-model',
    message: expect.stringMatching(/UTF-16 text is truncated or damaged/),
  }),
);

const constant = (text) => utf8(`{"outputs": ["w"],\n"constants": {"w": ${text}}}`);

test.each([
  ['2.5', tensorOf([2.5], [])],
  ['[NaN, "NaN", Infinity, -Infinity, "-Infinity"]', tensorOf([NaN, NaN, Infinity, -Infinity, -Infinity])],
  ['{"shape": [2, 1], "data": [1, 2]}', tensorOf([1, 2], [2, 1])],
  ['{"shape": [0, 3], "data": []}', tensorOf([], [0, 3])],
  ['{"shape": [2], "dtype": "uint8", "base64": "AP8="}', tensorOf([0, 255], [2], 'uint8')],
  [
    '{"dtype": "int64", "data": [9223372036854775807, "-9223372036854775808", 1e3]}',
    tensorOf([2n ** 63n - 1n, -(2n ** 63n), 1000n], [3], 'int64'),
  ],
  ['{"dtype": "uint64", "data": [18446744073709551615]}', tensorOf([2n ** 64n - 1n], [1], 'uint64')],
  ['{"dtype": "float64", "data": [0.1, 5e-324]}', tensorOf([0.1, 5e-324], [2], 'float64')],
  ['{"dtype": "float16", "data": [1.5, -2]}', tensorOf([1.5, -2], [2], 'float16')],
  ['{"dtype": "int4", "data": [-8, 7, 1]}', tensorOf([-8, 7, 1], [3], 'int4')],
  ['{"dtype": "bool", "data": [true, 0]}', tensorOf([1, 0], [2], 'bool')],
  ['{"dtype": "string", "data": ["a\\"\\n\\u0001", "é\\\\"]}', tensorOf(['a"\n\x01', 'é\\'], [2], 'string')],
])('the tensor %s is read, and written so that JavaScript keeps it', async (text, expected) => {
  const rewritten = jsonBytes(JSON.parse(Buffer.from(await convert(constant(text), 'json'))));
  for (const bytes of [constant(text), rewritten])
    expectClose((await runWeft(bytes, {})).w, expected, { rtol: 0, atol: 0 });
});

test.each([
  ['[[1, 2], [3]]', /1 items.*2/],
  ['{"shape": [3], "data": [1, 2]}', /\[2\] does not fit the shape \[3\]/],
  ['{"shape": [3, 2], "data": [[1, 2, 3], [4, 5, 6]]}', /does not fit/],
  ['{"shape": ["n"], "data": [1]}', /must be a size/],
  ['{"shape": [1000000000], "base64": "AAAA"}', /3 bytes/],
  ['{"dtype": "float", "data": [1]}', /"dtype": expected a type.*"float"/],
  ['{"dtype": "uint8", "data": [256]}', /256 does not fit uint8/],
  ['{"dtype": "int32", "data": [1.5]}', /integer, got 1.5/],
  ['{"dtype": "int64", "data": [9223372036854775808]}', /64-bit integer/],
  ['{"dytpe": "int32", "data": [1]}', /"dytpe": unknown key/],
  ['{"data": [1], "data": [2]}', /twice/],
  ['[1, 2,]', /not valid/],
  ['[1NaN]', /NaN/],
  ["['a']", /not valid/],
  ['['.repeat(10000), /nested too deeply/],
])('the tensor %#, which is wrong, gets its line and cause', async (text, cause) => {
  await expectRefusal(constant(text), 'invalid-model', new RegExp(`line 2: .*${cause.source}`));
});

test.each([
  ['"op": "Add", ', '', /line 5: "op" is missing/],
  ['["x", "NaN"]', '["x", "nan"]', /line 5: node "sum" \(Add\): "nan" is read/],
  ['"inputs": ["sum"]', '"inputs": "sum"', /line 4: "inputs": expected a list/],
  ['],\n  "outputs"', ']\n  "outputs"', /line 7: the JSON is not valid/],
  ['}]\n}', '}]\n', /line 9: the JSON is truncated/],
])('%j written as %j', (right, wrong, message) =>
  expectRefusal(utf8(TEXT.replace(right, wrong)), 'invalid-model', message),
);

test('text in a legacy code page gets its line', () =>
  expectRefusal(new Uint8Array(Buffer.from(TEXT, 'latin1')), 'invalid-model', /line 4: .*UTF-8/));

test('a newer version is refused by name', () =>
  expectRefusal(jsonBytes({ version: 2, outputs: [], more: 1 }), 'unsupported', /version 2/));

test('a graph may name an old opset, and have subgraphs', async () => {
  const branch = (op) => ({
    nodes: [{ op, inputs: ['x'], outputs: ['t'], attributes: { axes: [0] } }],
    outputs: ['t'],
  });
  const attributes = { then_branch: branch('ReduceSum'), else_branch: branch('Unsqueeze') };
  const bytes = jsonBytes({
    opset: 11,
    inputs: ['x', 'c'],
    outputs: ['y'],
    nodes: [{ op: 'If', inputs: ['c'], outputs: ['y'], attributes }],
  });
  expectClose(await runWeft(bytes, { x: tensorOf([1, 2]), c: tensorOf([1], [], 'bool') }), { y: tensorOf([3]) });
});
