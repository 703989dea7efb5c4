import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { load } from 'weftnn';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { expectFailure, floats, liveBytes, serve } from './support.js';

/** y = a - b, where both lie in one file, out of order. */
function modelWith(location) {
  const main = graph({ nodes: [node('Sub', ['a', 'b'], 'y')], outputs: { y: floats(2) } });
  main.initializer = Object.entries({ a: 12, b: 0 }).map(([name, offset]) => ({
    name,
    dims: [2],
    dataType: 1,
    dataLocation: 1,
    externalData: Object.entries({ location, offset, length: 8 }).map(([key, value]) => ({
      key,
      value: String(value),
    })),
  }));
  return model({ graph: main });
}

const weights = new Uint8Array(Float32Array.of(1, 2, 0, 10, 30).buffer);
const expected = { y: tensorOf([9, 28]) };

const root = mkdtempSync(join(tmpdir(), 'weftnn-'));
function put(name, bytes) {
  mkdirSync(dirname(join(root, name)), { recursive: true });
  writeFileSync(join(root, name), bytes);
  return join(root, name);
}
const outside = put('outside.bin', weights);

const server = await serve({
  '/m/model.onnx?token=1': modelWith('data/w #1.bin'),
  '/m/data/w%20%231.bin': weights,
  '/m/escaped.onnx': modelWith('%2e%2e/outside.bin'),
  '/m/up.onnx': modelWith('../outside.bin'),
  '/outside.bin': weights,
});

afterAll(async () => {
  await server.close();
  rmSync(root, { recursive: true });
});

test.each(['w.bin', './w.bin', 'data/w #1.bin'])('"%s" is found beside a path', async (location) => {
  put(`beside/${location}`, weights);
  expect(await runWeft(put('beside/model.onnx', modelWith(location)), {})).toEqual(expected);
});

test('it is found beside a URL or a Response, and fetched once', async () => {
  const url = server.url('/m/model.onnx?token=1');
  server.requests.length = 0;
  expect(await runWeft(url, {})).toEqual(expected);
  // This server gives no validators, so only the model's bytes can show that no release came between the two.
  expect(server.requests).toEqual(['/m/model.onnx?token=1', '/m/data/w%20%231.bin', '/m/model.onnx?token=1']);
  expect(await runWeft(await fetch(url), {})).toEqual(expected);
});

test.each([
  ['bytes', { 'w.bin': weights }],
  ['a Blob in a Map', new Map([['./w.bin', new Blob([weights])]])],
  ['a path anywhere', { 'w.bin': outside }],
  ['a URL', { 'w.bin': server.url('/outside.bin') }],
])('it may be given as %s', async (_, externalData) => {
  expect(await runWeft(modelWith('w.bin'), {}, { externalData })).toEqual(expected);
});

test('links into one store work, as in a hub cache', async () => {
  mkdirSync(join(root, 'snapshot'));
  symlinkSync(put('blobs/1', modelWith('w.bin')), join(root, 'snapshot/model.onnx'));
  symlinkSync(put('blobs/2', weights), join(root, 'snapshot/w.bin'));
  expect(await runWeft(join(root, 'snapshot/model.onnx'), {})).toEqual(expected);
});

test('a missing or short file is named', async () => {
  const bytes = modelWith('w.bin');
  const before = await liveBytes();
  await expectFailure(load(bytes), 'io', /"w.bin".*externalData/);
  await expectFailure(load(put('alone/model.onnx', bytes)), 'io', /w\.bin.*ENOENT/);
  const externalData = { 'w.bin': weights.subarray(0, 19) };
  await expectFailure(load(bytes, { externalData }), 'invalid-model', /"w.bin" is truncated.*19.*20/);
  expect(await liveBytes()).toBe(before);
});

describe("it is confined to the model's folder", () => {
  test.each(['../outside.bin', 'a/../../outside.bin', '..\\outside.bin', outside, server.url('/outside.bin')])(
    'location %#',
    (location) =>
      expectFailure(load(put('confined/model.onnx', modelWith(location))), 'invalid-model', /model's folder/),
  );

  test('a link that leads out', async () => {
    const path = put('linked/model.onnx', modelWith('w.bin'));
    symlinkSync(outside, join(root, 'linked/w.bin'));
    await expectFailure(load(path), 'invalid-model', /outside the model's folder/);
  });

  test('on a server', async () => {
    server.requests.length = 0;
    await expectFailure(load(server.url('/m/up.onnx')), 'invalid-model', /model's folder/);
    await expectFailure(load(server.url('/m/escaped.onnx')), 'invalid-model', /model's folder/);
    expect(server.requests.filter((path) => !path.startsWith('/m/'))).toEqual([]);
  });
});
