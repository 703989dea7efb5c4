import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { withModel } from '../api/support.js';
import { dataOf, modelOf, modelWithData } from './file-server.js';
import { inEachPlace } from './places.js';

const SIZE = modelOf(1).length;
const weftOf = (value) => withModel(modelOf(value), { optimize: false }, (model) => model.save());
const sha256 = (content) => createHash('sha256').update(content).digest('hex');

inEachPlace((place) => {
  let server;
  const start = async (files = { '/m.onnx': modelOf(1) }, settings = { validator: 'date' }) => {
    server = await place.serve(files, settings);
  };
  const load = (path = '/m.onnx', options = {}) =>
    place.load(server.url + path, { cache: place.cache, retries: 0, ...options });
  const answer = async (...args) => {
    const { value, message } = await load(...args);
    return value ?? message;
  };
  const list = () => place.call((weftnn, cache) => weftnn.listCache({ cache }), place.cache);
  const paths = async () => (await list()).map(({ url }) => url.slice(server.url.length));
  const clear = (url) => place.call((weftnn, options) => weftnn.clearCache(options), { cache: place.cache, url });

  /** Writes an entry as docs/caching.md lays it out, without the package's help. */
  async function plant(path, content, fields = {}) {
    const url = server.url + path;
    const label = JSON.stringify({ url, size: content.length, digest: sha256(sha256(content)), savedAt: 5, ...fields });
    if (place.name === 'Node') {
      const length = Buffer.alloc(4);
      length.writeUInt32LE(label.length);
      mkdirSync(join(place.cache, 'v1'), { recursive: true });
      return writeFileSync(join(place.cache, 'v1', sha256(url)), Buffer.concat([content, Buffer.from(label), length]));
    }
    const put = async (_, name, key, bytes, text) => {
      const response = new Response(new Uint8Array(bytes), { headers: { 'weftnn-label': encodeURIComponent(text) } });
      await (await caches.open(`weftnn-v1:${name}`)).put(`https://weftnn.invalid/${encodeURIComponent(key)}`, response);
    };
    return place.call(put, place.cache, url, [...content], label);
  }

  test.each(['etag', 'weak', 'date', 'fresh date', 'none'])(
    'notices a change, with the validator %s',
    async (validator) => {
      await start(undefined, { validator });
      expect(await answer()).toBe(1);
      server.sent();
      const { value, progress } = await load();
      expect([value, progress.at(-1)]).toEqual([1, { url: `${server.url}/m.onnx`, loaded: SIZE, total: SIZE }]);
      const isProof = validator === 'date' || (place.name === 'Node' && ['etag', 'weak'].includes(validator));
      expect(server.sent()).toBe(isProof ? 0 : SIZE);
      server.files['/m.onnx'] = modelOf(2);
      expect(await answer()).toBe(2);
      server.down = true;
      expect(await answer()).toBe(2);
    },
  );

  test('notices a change on a server that refuses HEAD', async () => {
    await start(undefined, { validator: 'date', refusesHead: true });
    expect([await answer(), await answer()]).toEqual([1, 1]);
    server.files['/m.onnx'] = modelOf(2);
    expect(await answer()).toBe(2);
  });

  test('serves its copy while the server fails or is silent, but not once the file is gone', async () => {
    await start();
    await load();
    server.faults = [503];
    expect(await answer()).toBe(1);
    server.faults = ['silent'];
    expect(await answer('/m.onnx', { stallTimeout: 50 })).toBe(1);
    server.faults = [];
    delete server.files['/m.onnx'];
    expect(await answer()).toMatch(/HTTP 404/);
  });

  test.each([
    ['an HTML fallback page', '\n<!DOCTYPE html><title>App</title>', [], /sent an HTML page/],
    ['a file that is no model', modelOf(1).subarray(0, 1000), [], /./],
    ['a cut download', modelOf(1), ['cut'], /cannot download/],
    ['a download that ends early, with no length to tell', modelOf(1), ['end'], /truncated/],
    ['a download with a damaged graph', modelOf(1), [{ flip: 2 }], /damaged|truncated|not an ONNX/],
  ])('does not store %s', async (_, content, faults, error) => {
    await start({ '/m.onnx': content }, { faults });
    expect((await load()).message).toMatch(error);
    expect(await list()).toEqual([]);
  });

  test('does not store a stalled download, or external data that ends early', async () => {
    await start({ '/m.onnx': modelWithData('w.bin'), '/w.bin': dataOf(3) }, { faults: ['stall'] });
    expect(await answer('/m.onnx', { stallTimeout: 200 })).toMatch(/nothing arrived/);
    server.faults = [undefined, 'end'];
    expect(await answer()).toMatch(/"w\.bin" is truncated/);
    expect(await list()).toEqual([]);
  });

  test('keeps its copy of a .weft file when the new one arrives with a byte changed', async () => {
    await start({ '/m.weft': await weftOf(1) });
    await load('/m.weft');
    server.files['/m.weft'] = await weftOf(2);
    for (const flip of [40, SIZE >> 1, server.files['/m.weft'].length - 1]) {
      server.faults = [{ flip }, { flip }];
      expect(await answer('/m.weft')).toMatch(/checksum/);
    }
    server.down = true;
    expect(await answer('/m.weft')).toBe(1);
    Object.assign(server, { down: false, faults: [] });
    expect(await answer('/m.weft')).toBe(2);
  });

  test('covers external data, and stores nothing until all has loaded', async () => {
    await start({ '/m.onnx': modelWithData('w.bin'), '/w.bin': '<html></html>' });
    expect(await answer()).toMatch(/w\.bin: the server sent an HTML page/);
    expect(await list()).toEqual([]);
    server.files['/w.bin'] = dataOf(3);
    expect(await answer()).toBe(3);
    server.files['/w.bin'] = dataOf(4);
    expect(await answer()).toBe(4);
    server.down = true;
    expect(await answer()).toBe(4);
    expect(await paths()).toEqual(['/m.onnx', '/w.bin']);
  });

  test('with sha256, a changed weight is refused, and never cached or served', async () => {
    const [model, data] = [modelWithData('w.bin'), dataOf(3)];
    const pinned = { sha256: [sha256(model), sha256(data).toUpperCase()] };
    await start({ '/m.onnx': model, '/w.bin': data });
    server.faults = [undefined, { flip: 3 }];
    expect(await load('/m.onnx', pinned)).toMatchObject({
      code: 'io',
      message: expect.stringMatching(/w\.bin is damaged/),
    });
    expect(await paths()).toEqual([]);
    server.faults = [undefined, { flip: 3 }];
    expect(await answer()).not.toBe(3);
    expect(await answer('/m.onnx', pinned)).toBe(3);
    server.down = true;
    expect(await answer()).toBe(3);
    expect(await answer('/m.onnx', { sha256: sha256(model) })).toMatch(/w\.bin/);
    expect((await load('/m.onnx', { sha256: 'abc' })).code).toBe('invalid-input');
  });

  test('never runs a new model on its old weights', async () => {
    await start({ '/m.onnx': modelWithData('w.bin'), '/w.bin': dataOf(3) }, { validator: 'none' });
    await load();
    Object.assign(server.files, { '/m.onnx': modelWithData('w.bin', 'second'), '/w.bin': dataOf(4) });
    server.faults = [...Array(place.name === 'Node' ? 1 : 2), 503];
    expect(await answer()).toMatch(/cannot download .*w\.bin, and its cached copy will not do/);
    expect(await answer()).toBe(4);
  });

  test('reads the documented layout, with fields that it does not know', async () => {
    await start({}, { down: true });
    await plant('/m.onnx', modelOf(7), { later: true });
    expect(await answer('/m.onnx#fragment')).toBe(7);
    expect(await list()).toEqual([{ url: `${server.url}/m.onnx`, size: SIZE, savedAt: 5 }]);
  });

  test('a model with data, as the first release cached it, serves offline and is replaced whole', async () => {
    const files = { '/m.onnx': modelWithData('w.bin'), '/w.bin': dataOf(4) };
    await start(files, { validator: 'date', down: true });
    const parts = { [`${server.url}/w.bin`]: sha256(sha256(dataOf(3))) };
    await plant('/m.onnx', files['/m.onnx'], { etag: '"1"', length: files['/m.onnx'].length, parts });
    await plant('/w.bin', dataOf(3), { etag: '"2"' });
    expect(await answer()).toBe(3);
    server.down = false;
    expect(await answer()).toBe(4);
    server.down = true;
    expect([await answer(), await paths()]).toEqual([4, ['/m.onnx', '/w.bin']]);
    await clear(`${server.url}/m.onnx`);
    expect(await paths()).toEqual([]);
  });

  test('a model that the first release cached is not taken for that of another header', async () => {
    const settings = { validator: 'equal', varies: 'X-Size', allowsHeaders: true };
    await start({ '/m.onnx': modelOf(1), 'large/m.onnx': modelOf(2) }, settings);
    await plant('/m.onnx', modelOf(1), { lastModified: new Date(1e12).toUTCString(), length: SIZE });
    expect([await answer(), server.sent()]).toEqual([1, 0]);
    expect(await answer('/m.onnx', { headers: { 'X-Size': 'large' } })).toBe(2);
  });

  test('data that the first release cached for a fetched model serves offline', async () => {
    await start({ '/m.onnx': modelWithData('w.bin') }, { faults: [undefined, 503] });
    await plant('/w.bin', dataOf(3), { etag: '"2"' });
    expect(await answer('/m.onnx', { fetched: true })).toBe(3);
  });

  test.each([
    ['content', { digest: sha256(sha256(modelOf(1))) }],
    ['label', { url: null }],
  ])('replaces an entry with a damaged %s', async (_, fields) => {
    await start(undefined, { down: true });
    await plant('/m.onnx', modelOf(7), fields);
    expect(await answer()).toMatch(/cannot download/);
    server.down = false;
    expect(await answer()).toBe(1);
    server.down = true;
    expect(await answer()).toBe(1);
  });

  test('clears one model with the data that is its alone, or all', async () => {
    await start({
      '/a.onnx': modelWithData('w.bin'),
      '/b.onnx': modelWithData('w.bin'),
      '/w.bin': dataOf(3),
      '/m.onnx': modelOf(1),
    });
    const answers = await Promise.all(['/a.onnx', '/b.onnx', '/m.onnx', '/m.onnx'].map((path) => answer(path)));
    expect(answers).toEqual([3, 3, 1, 1]);
    await clear(`${server.url}/a.onnx`);
    expect(await paths()).toEqual(['/b.onnx', '/m.onnx', '/w.bin']);
    await clear(`${server.url}/b.onnx`);
    expect(await paths()).toEqual(['/m.onnx']);
    await clear();
    expect(await paths()).toEqual([]);
  });

  if (place.name === 'Node') {
    test('loads when the folder cannot be made', async () => {
      await start();
      writeFileSync(place.cache, 'a file');
      expect([await answer(), await list()]).toEqual([1, []]);
    });

    test("replaces a truncated entry, and clears none of the user's files", async () => {
      await start();
      await load();
      const folder = join(place.cache, 'v1');
      const entry = join(folder, readdirSync(folder)[0]);
      writeFileSync(entry, readFileSync(entry).subarray(0, 999));
      writeFileSync(join(folder, 'notes.txt'), '');
      expect([await list(), await answer(), await paths()]).toEqual([[], 1, ['/m.onnx']]);
      await clear();
      expect(readdirSync(folder)).toEqual(['notes.txt']);
    });
    return;
  }

  test('loads when the quota is used up', async () => {
    await start();
    // A profile of its own, because Cache Storage remembers the room that it was last told of.
    const page = await place.page.context().browser().newPage();
    await page.goto(place.site.url);
    const session = await page.context().newCDPSession(page);
    await session.send('Storage.overrideQuotaForOrigin', { origin: place.site.url, quotaSize: 1000 });
    const result = await page.evaluate(`import('/dist/index.js').then(async ({ load, listCache }) => {
      const model = await load('${server.url}/m.onnx', { cache: true, worker: ${place.name === 'a worker'} });
      return [(await model.run({})).y.data[0], await listCache()];
    })`);
    await page.close();
    expect(result).toEqual([1, []]);
  });
});
