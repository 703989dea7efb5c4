// While files change on the server, a load gives one whole version, the newest that can be had, and loses no copy.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { dataOf, modelOf, modelScaling, modelWithTwoFiles } from './file-server.js';
import { inEachPlace } from './places.js';

const FIRST = { '/m.onnx': modelScaling(1, 'w.bin'), '/w.bin': dataOf(3) };
// It gives 40. A mix of the two gives 4 or 30.
const SECOND = { '/m.onnx': modelScaling(10, 'w.bin'), '/w.bin': dataOf(4) };

inEachPlace((place) => {
  let server;
  const start = async (files, settings) => {
    server = await place.serve({ ...files }, { validator: 'date', ...settings });
  };
  const answer = async (path, options) => {
    const { value, message } = await place.load(server.url + path, { cache: place.cache, retries: 0, ...options });
    return value ?? message;
  };
  const offline = async (...args) => {
    server.down = true;
    return answer(...args).finally(() => Object.assign(server, { down: false }));
  };
  const cached = async () => {
    const files = await place.call((weftnn, cache) => weftnn.listCache({ cache }), place.cache);
    return files.map(({ url }) => url.slice(server.url.length));
  };

  describe('behind a redirect, with equal validators', () => {
    const VERSIONS = { '/v1.onnx': modelOf(1), '/v2.onnx': modelOf(2) };
    const startAt = (target, settings) =>
      start(VERSIONS, { validator: 'equal', redirects: { '/latest.onnx': target }, ...settings });

    test('a new target is a new version, and the same target is not downloaded again', async () => {
      await startAt('/v1.onnx');
      expect(await answer('/latest.onnx')).toBe(1);
      server.sent();
      expect([await answer('/latest.onnx'), server.sent()]).toEqual([1, 0]);
      server.redirects['/latest.onnx'] = '/v2.onnx';
      expect([await answer('/latest.onnx'), await offline('/latest.onnx')]).toEqual([2, 2]);
    });

    test('so is a target that differs only in its query, or a redirect that ends', async () => {
      await start({ '/get?v=1': modelOf(1), '/get?v=2': modelOf(2), '/m.onnx': modelOf(3) }, { validator: 'equal' });
      const answers = [];
      for (const target of ['/get?v=1', '/get?v=2', undefined]) {
        server.redirects['/m.onnx'] = target;
        answers.push(await answer('/m.onnx'));
      }
      expect(answers).toEqual([1, 2, 3]);
    });

    test('a fresh signature on the same target is not', async () => {
      let count = 0;
      await startAt(() => `/v1.onnx?X-Amz-Signature=${count++}&Expires=${count}`, { admits: () => true });
      await answer('/latest.onnx');
      server.sent();
      expect([await answer('/latest.onnx'), server.sent()]).toEqual([1, 0]);
    });

    test.each([true, false])('a cut download is not spliced with another target, with cache %s', async (cache) => {
      const moveAndCut = () => Object.assign(server.redirects, { '/latest.onnx': '/v2.onnx' }) && 'cut';
      await startAt('/v1.onnx', { faults: [moveAndCut] });
      expect(await answer('/latest.onnx', { retries: 3, cache: cache && place.cache })).toBe(2);
    });

    test('external data follows the model to its new folder, and the old data leaves the cache', async () => {
      const files = {};
      for (const name of ['/m.onnx', '/w.bin']) {
        Object.assign(files, { [`/v1${name}`]: FIRST[name], [`/v2${name}`]: SECOND[name] });
      }
      await start(files, { validator: 'equal', redirects: { '/latest.onnx': '/v1/m.onnx' } });
      expect([await answer('/latest.onnx'), await offline('/latest.onnx')]).toEqual([3, 3]);
      server.redirects['/latest.onnx'] = '/v2/m.onnx';
      expect([await answer('/latest.onnx'), await offline('/latest.onnx')]).toEqual([40, 40]);
      expect(await cached()).toEqual(['/latest.onnx', '/v2/w.bin']);
    });
  });

  test("without the cache, the browser's own does not serve an old model", async () => {
    await start(FIRST);
    expect(await answer('/m.onnx', { cache: false })).toBe(3);
    Object.assign(server.files, SECOND);
    expect(await answer('/m.onnx', { cache: false })).toBe(40);
  });

  describe.each(['date', 'fresh date', 'none'])('with the validator %s', (validator) => {
    const release = (files) => () => void Object.assign(server.files, files);

    test.each([true, false])('a release between the model and its data is not mixed, with cache %s', async (cache) => {
      await start(FIRST, { validator, faults: [undefined, release(SECOND)] });
      expect(await answer('/m.onnx', { cache: cache && place.cache })).toBe(40);
      if (cache) expect(await offline('/m.onnx')).toBe(40);
    });

    test('nor is one between two files of data', async () => {
      await start(
        { '/m.onnx': modelWithTwoFiles('a.bin', 'b.bin'), '/a.bin': dataOf(1), '/b.bin': dataOf(1) },
        { validator, faults: [undefined, undefined, release({ '/a.bin': dataOf(5), '/b.bin': dataOf(5) })] },
      );
      expect([await answer('/m.onnx'), await offline('/m.onnx')]).toEqual([5, 5]);
    });

    test('nor one behind a redirect that stays the same', async () => {
      await start(FIRST, { validator, redirects: { '/latest.onnx': '/m.onnx' }, faults: [undefined, release(SECOND)] });
      expect(await answer('/latest.onnx')).toBe(40);
    });

    test.each([503, 404])('a load fails if HTTP %i hides whether there was a release', async (status) => {
      await start(FIRST, { validator, faults: [undefined, release(SECOND), ...Array(3).fill(status)] });
      expect([await answer('/m.onnx'), await cached()]).toEqual([expect.stringContaining(`HTTP ${status}`), []]);
    });

    test('a URL that is good only once still loads', async () => {
      await start(FIRST, { validator, faults: [undefined, undefined, 403, 403, 403] });
      expect(await answer('/m.onnx')).toBe(3);
    });
  });

  test('a release is not mixed with its data that another model has cached', async () => {
    await start({ ...SECOND, '/other.onnx': modelScaling(2, 'w.bin') });
    expect(await answer('/other.onnx')).toBe(8);
    Object.assign(server.files, FIRST);
    server.faults = [undefined, () => void Object.assign(server.files, SECOND)];
    expect(await answer('/m.onnx')).toBe(40);
  });

  test('without validators the largest data is downloaded once, and so is all of a cached version', async () => {
    const model = modelWithTwoFiles('large.bin', 'small.bin', 1);
    const [large, small] = [dataOf(1), dataOf(5).subarray(0, 4)];
    await start({ '/m.onnx': model, '/large.bin': large, '/small.bin': small }, { validator: 'none' });
    const rest = model.length + small.length;
    expect([await answer('/m.onnx'), server.sent()]).toEqual([3, large.length + 2 * rest]);
    expect([await answer('/m.onnx'), server.sent()]).toEqual([3, large.length + rest]);
  });

  describe('when every download is cut', () => {
    const cutAll = (path, options) => {
      server.faults = Array(9).fill('cut');
      return place.load(server.url + path, { cache: place.cache, retries: 0, ...options });
    };
    const REFUSED = { code: 'io', message: expect.stringMatching(/cannot download.*the server has another version/) };

    test.each(['etag', 'date', 'none'])('a copy shown to be old is kept but not used, with %s', async (validator) => {
      await start({ '/m.onnx': modelOf(1) }, { validator });
      await answer('/m.onnx');
      server.files['/m.onnx'] = modelOf(2);
      expect(await cutAll('/m.onnx', { retries: 1 })).toMatchObject(REFUSED);
      expect(await offline('/m.onnx')).toBe(1);
    });

    test('so is old data', async () => {
      await start(FIRST);
      await answer('/m.onnx');
      server.files['/w.bin'] = dataOf(4);
      expect(await cutAll('/m.onnx')).toMatchObject(REFUSED);
      expect(await offline('/m.onnx')).toBe(3);
    });

    test('a copy that nothing speaks against is used', async () => {
      await start({ '/m.onnx': modelOf(1) }, { validator: 'none' });
      await answer('/m.onnx');
      expect(await cutAll('/m.onnx')).toMatchObject({ value: 1 });
    });
  });

  test('a server that announces a version and then fails does not get the old one used', async () => {
    await start({ '/m.onnx': modelOf(1) });
    await answer('/m.onnx');
    server.files['/m.onnx'] = modelOf(2);
    server.faults = [undefined, 503];
    expect(await answer('/m.onnx')).toMatch(/HTTP 503.*the server has another version/);
  });

  test('nor does one that fails when the model is read again', async () => {
    await start(FIRST);
    await answer('/m.onnx');
    // The requests: check the model, check and get the data, check and get the model, and check it again.
    server.faults = [undefined, () => void Object.assign(server.files, SECOND), ...Array(3), 503];
    expect(await answer('/m.onnx')).toMatch(/the server failed after it had changed the model/);
    expect(await offline('/m.onnx')).toBe(3);
  });

  test.each([408, 429, 503, 'drop'])('one %s does not get the old copy used', async (fault) => {
    await start({ '/m.onnx': modelOf(1) });
    await answer('/m.onnx');
    server.files['/m.onnx'] = modelOf(2);
    server.faults = [fault];
    expect(await answer('/m.onnx', { retries: undefined })).toBe(2);
  });

  test.each([
    [503, 4],
    ['silent', 1],
    ['drop', 2],
  ])('a server whose every answer is %s is asked %i times before the copy is used', async (fault, requests) => {
    await start(FIRST);
    await answer('/m.onnx');
    Object.assign(server, { log: [], faults: Array(20).fill(fault) });
    expect(await answer('/m.onnx', { retries: undefined, stallTimeout: 400 })).toBe(3);
    expect(server.log).toHaveLength(requests);
  });

  test('a model that never stops changing is an error', async () => {
    let factor = 1;
    const release = () => void Object.assign(server.files, { '/m.onnx': modelScaling(++factor, 'w.bin') });
    await start(FIRST, { faults: Array(50).fill(release) });
    expect(await answer('/m.onnx')).toMatch(/m\.onnx changed while the rest of the model was downloading/);
  });

  test('two models that shared data each keep their own version of it', async () => {
    await start({ ...FIRST, '/other.onnx': modelScaling(2, 'w.bin') });
    expect([await answer('/m.onnx'), await answer('/other.onnx')]).toEqual([3, 6]);
    Object.assign(server.files, SECOND);
    expect(await answer('/m.onnx')).toBe(40);
    expect([await offline('/m.onnx'), await offline('/other.onnx')]).toEqual([40, 6]);
    expect(await answer('/other.onnx')).toBe(8);
    expect(await cached()).toEqual(['/m.onnx', '/other.onnx', '/w.bin']);
  });

  test("a model that the caller fetched runs on cached data only if that is the model's own", async () => {
    await start(FIRST);
    const withDataDown = () => {
      server.faults = [undefined, 503];
      return answer('/m.onnx', { fetched: true });
    };
    expect([await answer('/m.onnx', { fetched: true }), await withDataDown()]).toEqual([3, 3]);
    Object.assign(server.files, SECOND);
    expect(await withDataDown()).toMatch(/w\.bin is not the file that this version of the model was cached with/);
    expect([await answer('/m.onnx', { fetched: true }), await withDataDown()]).toEqual([40, 40]);
    expect(await cached()).toEqual(['/w.bin']);
  });

  if (place.name === 'Node') {
    const entryOf = (key) => join(place.cache, 'v1', createHash('sha256').update(key).digest('hex'));

    test('a newer model that cannot be written leaves the old one whole', async () => {
      await start(FIRST);
      await answer('/m.onnx');
      Object.assign(server.files, SECOND);
      const hash = (content) => createHash('sha256').update(content).digest('hex');
      // A folder in the place of the new data's entry makes that write fail.
      const blocked = entryOf(`${server.url}/w.bin#${hash(hash(SECOND['/w.bin']))}`);
      mkdirSync(blocked);
      expect([await answer('/m.onnx'), await offline('/m.onnx')]).toEqual([40, 3]);
      rmSync(blocked, { recursive: true });
      expect([await answer('/m.onnx'), await offline('/m.onnx')]).toEqual([40, 40]);
      expect(readdirSync(join(place.cache, 'v1'))).toHaveLength(2);
    });
    return;
  }

  const padded = (bytes) => Buffer.concat([bytes, Buffer.alloc(4_000_000)]);
  // Field 6 of a model is its description, and the next four bytes are the length 4,000,000.
  const described = (bytes) => padded(Buffer.concat([bytes, Buffer.of(0x32, 0x80, 0x92, 0xf4, 0x01)]));

  test.each([
    ['model', { ...SECOND, '/m.onnx': described(SECOND['/m.onnx']) }],
    ['data', { ...SECOND, '/w.bin': padded(SECOND['/w.bin']) }],
  ])('newer %s that passes the quota leaves the old version whole', async (_, newer) => {
    await start(FIRST);
    // A profile of its own, because Cache Storage remembers the room that it was last told of.
    const page = await place.page.context().browser().newPage();
    await page.goto(place.site.url);
    const session = await page.context().newCDPSession(page);
    await session.send('Storage.overrideQuotaForOrigin', { origin: place.site.url, quotaSize: 1_000_000 });
    const run = () =>
      page.evaluate(`import('/dist/index.js').then(async ({ load, listCache }) => {
        const model = await load('${server.url}/m.onnx', { cache: true, worker: ${place.name === 'a worker'} });
        return [(await model.run({})).y.data[0], (await listCache()).length];
      })`);
    try {
      expect(await run()).toEqual([3, 2]);
      Object.assign(server.files, newer);
      expect(await run()).toEqual([40, 2]);
      server.down = true;
      expect(await run()).toEqual([3, 2]);
    } finally {
      await page.close();
    }
  });
});
