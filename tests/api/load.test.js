// Sources, descriptions, options, and what a failed load says.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { load } from 'weftnn';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import {
  affine,
  affineFeeds,
  affineResults,
  echo,
  expectFailure,
  floats,
  liveBytes,
  serve,
  withModel,
} from './support.js';

const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
const path = join(folder, 'a model #1%20é.bin');
writeFileSync(path, affine);

const zeros = model({
  nodes: [node('Neg', 'w', 'y')],
  outputs: ['y'],
  initializers: { w: { ...floats(100_000), data: new Float32Array(100_000) } },
});

const server = await serve({
  '/model.onnx': affine,
  '/zeros.onnx': zeros,
  '/moved': (response) => response.writeHead(302, { location: '/model.onnx' }).end(),
  '/page': Buffer.from('<!DOCTYPE html><html><body>Not here</body></html>'),
  '/gzip': (response) => {
    const body = gzipSync(zeros);
    response.writeHead(200, { 'content-encoding': 'gzip', 'content-length': body.length }).end(body);
  },
  '/stalls': (response) => response.writeHead(200, { 'content-length': 1000 }).write('abc'),
  '/breaks': (response) => response.writeHead(200, { 'content-length': 1000 }).write('abc', () => response.destroy()),
});

afterAll(async () => {
  await server.close();
  rmSync(folder, { recursive: true });
});

function padded(Storage) {
  const bytes = new Uint8Array(new Storage(affine.length + 10), 3, affine.length);
  bytes.set(affine);
  return bytes;
}

function byteByByte() {
  const start = (controller) => {
    for (const byte of affine) controller.enqueue(Uint8Array.of(byte));
    controller.close();
  };
  return new Response(new ReadableStream({ start }));
}

test.each([
  ['a path', () => path],
  ['a file URL', () => pathToFileURL(path)],
  ['a file URL as a string', () => pathToFileURL(path).href],
  ['an HTTP URL', () => new URL(server.url('/model.onnx'))],
  ['a URL that redirects', () => server.url('/moved')],
  ['a data URL', () => `data:application/octet-stream;base64,${Buffer.from(affine).toString('base64')}`],
  ['a Buffer', () => readFileSync(path)],
  ['part of an ArrayBuffer', () => padded(ArrayBuffer)],
  ['part of a SharedArrayBuffer', () => padded(SharedArrayBuffer)],
  ['a DataView', () => new DataView(padded(ArrayBuffer).buffer, 3, affine.length)],
  ['an ArrayBuffer', () => Uint8Array.from(affine).buffer],
  ['a Blob', () => new Blob([affine])],
  ['a File', () => new File([affine], 'model.onnx')],
  ['a Response', () => fetch(server.url('/model.onnx'))],
  ['a Response that arrives byte by byte', byteByByte],
])('loads %s', async (_, source) => {
  expect(await runWeft(await source(), affineFeeds)).toEqual(affineResults);
});

test('loads that overlap get a model each', async () => {
  const results = await Promise.all(
    [path, affine, server.url('/model.onnx')].map((source) => runWeft(source, affineFeeds)),
  );
  expect(results).toEqual([affineResults, affineResults, affineResults]);
});

describe('a download', () => {
  test.each(['/zeros.onnx', '/gzip'])(
    'of %s reports progress that ends at 100%% and never passes it',
    async (route) => {
      const reports = [];
      await runWeft(server.url(route), {}, { onProgress: (progress) => reports.push(progress) });
      expect(reports.filter(({ loaded, total }) => loaded > total)).toEqual([]);
      expect(reports.at(-1)).toEqual({ url: server.url(route), loaded: zeros.length, total: zeros.length });
    },
  );

  test("rejects with its signal's reason", async () => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onProgress: () => controller.abort('enough') };
    await expect(load(server.url('/stalls'), options)).rejects.toBe('enough');
    await expect(load(affine, options)).rejects.toBe('enough');
  });
});

describe('a model describes', () => {
  test('its inputs, outputs, metadata and parameters', () =>
    withModel(affine, {}, (loaded) => {
      expect(loaded.inputs).toEqual([{ name: 'x', ...floats('batch', 2) }]);
      expect(loaded.outputs).toEqual([{ name: 'y', ...floats('batch', 3) }]);
      expect(loaded.metadata).toMatchObject({ graphName: 'graph', properties: { author: 'Zoë' } });
      expect(loaded.parameterCount).toBe(9);
    }));

  test.each([
    [floats(null, 2), floats('?', 2)],
    [floats(), floats()],
    [{ dtype: 'int64' }, { dtype: 'int64', shape: null }],
    [{ sequence: { dtype: 'int32' } }, { dtype: 'int32', kind: 'sequence' }],
    [{ optional: floats(2) }, { ...floats(2), optional: true }],
    [
      { key: 'string', value: { dtype: 'float32' } },
      { dtype: 'float32', kind: 'map', keyDtype: 'string' },
    ],
  ])('the type %j', (type, expected) =>
    withModel(echo(type), {}, ({ inputs }) => expect(inputs).toMatchObject([expected])),
  );

  test('an output that the file leaves open', () =>
    withModel(
      model({ nodes: [node('Shape', 'x', 'y')], inputs: { x: floats('n', 2) }, outputs: ['y'] }),
      {},
      ({ outputs }) => expect(outputs).toEqual([{ name: 'y', dtype: 'int64', shape: [2] }]),
    ));
});

test('dims fixes a symbol, and feeds must then fit it', () =>
  withModel(affine, { dims: { batch: 1 } }, async (loaded) => {
    expect([loaded.inputs[0].shape, loaded.outputs[0].shape]).toEqual([
      [1, 2],
      [1, 3],
    ]);
    expect(await loaded.run(affineFeeds)).toEqual(affineResults);
    await expectFailure(loaded.run({ x: tensorOf([1, 2, 3, 4], [2, 2]) }), 'invalid-input', /\[2, 2\].*\[1, 2\]/);
  }));

test('a seed repeats the whole series of random results', async () => {
  const bytes = model({ nodes: [node('RandomNormal', [], 'y', { shape: [8] })], outputs: ['y'] });
  const series = (seed) => withModel(bytes, { seed }, async (loaded) => [await loaded.run({}), await loaded.run({})]);
  const first = await series(2 ** 40);
  expect(first[0]).not.toEqual(first[1]);
  expect(await series(2 ** 40)).toEqual(first);
  expect(await series(0)).not.toEqual(first);
  expect(await series(undefined)).not.toEqual(await series(undefined));
});

describe('a failed load says why, holds nothing, and leaves the engine working', () => {
  const x = { x: floats(2) };
  const of = (...nodes) => model({ nodes, inputs: x, outputs: ['y'] });

  test.each([
    ['a missing file', join(folder, 'absent.onnx'), {}, 'io', /absent\.onnx.*ENOENT/],
    ['a folder', folder, {}, 'io', /has no model/],
    ['HTTP 404', server.url('/absent'), {}, 'io', /absent: HTTP 404/],
    ['a broken connection', server.url('/breaks'), {}, 'io', /cannot download/],
    ["a server's fallback page", server.url('/page'), {}, 'io', /HTML/],
    ['an empty file', new Uint8Array(0), {}, 'invalid-model', /empty/],
    ['a truncated file', zeros.subarray(0, 1000), {}, 'invalid-model', /truncated/],
    ['a ZIP file', Buffer.from('PK\x03\x04 and so on, and so on'), {}, 'invalid-model', /zip/i],
    ['a Git LFS pointer', Buffer.from('version https://git-lfs.github.com/spec/v1\n'), {}, 'invalid-model', /LFS/],
    ['a dangling input', of(node('Neg', 'ghost', 'y')), {}, 'invalid-model', /ghost/],
    ['a cycle', of(node('Neg', 'y', 'a'), node('Neg', 'a', 'y')), {}, 'invalid-model', /cycle/],
    ['an unknown attribute', of(node('Neg', 'x', 'y', { twice: 1 })), {}, 'unsupported', /twice/],
    ['no source', undefined, {}, 'invalid-input', /the model is undefined/],
    ['a promise', Promise.resolve(affine), {}, 'invalid-input', /the model is a Promise/],
    ['options of null', affine, null, 'invalid-input', /options is null/],
    ['no threads', affine, { threads: 0 }, 'invalid-input', /threads is 0/],
    ['a fractional seed', affine, { seed: 0.5 }, 'invalid-input', /seed is 0.5/],
    ['a string for optimize', affine, { optimize: 'false' }, 'invalid-input', /optimize is "false"/],
    [
      'a controller for a signal',
      affine,
      { signal: new AbortController() },
      'invalid-input',
      /signal is an AbortController/,
    ],
    ['a string for keep', affine, { keep: 'sum' }, 'invalid-input', /keep is "sum"/],
    ['an unknown value to keep', affine, { keep: ['total'] }, 'invalid-input', /no value "total"/],
    ['an unknown dimension', affine, { dims: { batch: 1, n: 1 } }, 'invalid-input', /no dimension "n".*"batch"/],
    ['a negative dimension', affine, { dims: { batch: -1 } }, 'invalid-input', /dims.batch is -1/],
    ['an unknown binary', affine, { binary: 'gpu' }, 'invalid-input', /binary is "gpu"/],
  ])('%s', async (_, source, options, code, message) => {
    const before = await liveBytes();
    await expectFailure(load(source, options), code, message);
    expect(await liveBytes()).toBe(before);
    expect(await runWeft(affine, affineFeeds)).toEqual(affineResults);
  });

  test('all missing operators are listed, those in subgraphs too', async () => {
    const branch = graph({ nodes: [node('acme.Third', 'b', 'c')], outputs: ['c'] });
    const bytes = of(
      node('First', 'x', 'a', {}, { name: 'one' }),
      node('acme.Second', 'a', 'b'),
      node('If', 'b', 'y', { then_branch: branch, else_branch: branch }),
    );
    const error = await expectFailure(load(bytes), 'unsupported', /First.*acme\.Second.*acme\.Third/);
    expect(error).toMatchObject({ name: 'WeftError', node: 'one' });
  });

  test('a file cut at any byte', async () => {
    for (let length = 0; length < affine.length; length++) {
      // What follows the graph is optional, so a cut between two such fields leaves a whole model.
      const outcome = await runWeft(affine.subarray(0, length), affineFeeds).catch((error) => error.code);
      expect(['invalid-model', affineResults]).toContainEqual(outcome);
    }
  });
});
