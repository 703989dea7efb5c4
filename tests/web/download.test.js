import { createHash } from 'node:crypto';
import { jest } from '@jest/globals';
import { load } from 'weftnn';
import { serve, withModel } from '../api/support.js';
import { modelOf } from './file-server.js';
import { inEachPlace } from './places.js';

const SIZE = modelOf(1).length;

function expectSaneProgress(progress) {
  for (const { loaded, total = loaded } of progress) expect(loaded).toBeLessThanOrEqual(total);
  expect(progress.at(-1)).toMatchObject({ loaded: SIZE, total: SIZE });
}

inEachPlace((place) => {
  // A page downloads in a worker too.
  if (place.name === 'a worker') {
    test('a model downloads', async () => expect(await download()).toMatchObject({ value: 1 }));
    return;
  }

  async function download(settings, options, files = { '/m.onnx': modelOf(1) }) {
    const server = await place.serve(files, settings);
    return { ...(await place.load(`${server.url}/m.onnx`, options)), log: server.log };
  }
  // The option keeps the browser's own cache from resuming behind our back.
  const uncached = () => ({ cache: place.cache });

  test.each([false, true])('progress ends at the size and never passes it, with gzip %s', async (gzip) => {
    const { value, progress } = await download({ gzip });
    expect(value).toBe(1);
    expectSaneProgress(progress);
  });

  test('server errors are tried again', async () => {
    const { value, log } = await download({ faults: [503, 429] });
    expect([value, log.length]).toEqual([1, 3]);
  });

  test('retries are bounded', async () => {
    const { code, message, log } = await download({ faults: [500, 502, 503] }, { retries: 1 });
    expect([code, log.length]).toEqual(['io', 2]);
    expect(message).toMatch(/m\.onnx: HTTP 502.*tried 2 times/);
  });

  test('a missing file is not tried again', async () => {
    const { code, message, log } = await download({}, {}, {});
    expect([code, log.length]).toEqual(['io', 1]);
    expect(message).toMatch(/HTTP 404/);
  });

  test.each(['stall', 'silent'])('a server that is %s is given up on', async (fault) => {
    const { code, message } = await download({ faults: [fault] }, { retries: 0, stallTimeout: 100 });
    expect([code, message]).toEqual(['io', expect.stringMatching(/nothing arrived for 100 ms/)]);
  });

  // Across origins only the date is visible.
  const provable = place.name === 'Node' ? ['etag', 'date'] : ['date'];

  test.each(provable)('a stalled download resumes, by its %s', async (validator) => {
    const { value, log, progress } = await download(
      { validator, faults: ['stall'] },
      { ...uncached(), stallTimeout: 400, retries: 8 },
    );
    expect(value).toBe(1);
    expect(log.at(-1)).toMatchObject({ status: 206 });
    expectSaneProgress(progress);
  });

  test('a download still resumes after a request that could not connect', async () => {
    const server = await place.serve(
      { '/m.onnx': modelOf(1) },
      { validator: 'date', faults: ['stall', 'drop', 'drop'] },
    );
    const { value } = await place.load(`${server.url}/m.onnx`, { ...uncached(), stallTimeout: 400, retries: 8 });
    expect([value, server.log.at(-1).status]).toEqual([1, 206]);
  });

  test.each(['weak', 'fresh date', 'none'])('a cut download starts again if its validator is %s', async (validator) => {
    const { value, log } = await download({ validator, faults: ['cut'] }, uncached());
    expect(value).toBe(1);
    expect(log.map(({ range }) => range)).toEqual([undefined, undefined]);
  });

  test.each(provable)('a file that changes between attempts is not spliced, by its %s', async (validator) => {
    const files = { '/m.onnx': modelOf(1) };
    const change = () => Object.assign(files, { '/m.onnx': modelOf(2) }) && undefined;
    expect(await download({ validator, faults: ['cut', change] }, uncached(), files)).toMatchObject({ value: 2 });
  });

  test.each([
    ['ignores ranges', { faults: ['cut', 'whole'] }],
    ['compresses', { faults: ['cut'], gzip: true }],
  ])('a cut download completes from a server that %s', async (_, settings) => {
    const { value, message, progress } = await download({ validator: 'date', ...settings }, uncached());
    expect(message).toBeUndefined();
    expect(value).toBe(1);
    expectSaneProgress(progress);
  });

  test('an abort ends a download with its reason', async () => {
    const { message, log } = await download({ faults: ['stall'] }, { abortAfter: 1 });
    expect([message, log.length]).toEqual(['enough', 1]);
  });

  if (place.name !== 'Node') return;

  test('an abort ends the retries', async () => {
    const controller = new AbortController();
    const abortSoon = () => setTimeout(() => controller.abort('enough'), 20) && 503;
    const { url } = await place.serve({}, { faults: [abortSoon, ...Array(9).fill(503)] });
    await expect(load(`${url}/m.onnx`, { signal: controller.signal, retries: 9 })).rejects.toBe('enough');
  });

  // The server's clock is years from ours, and each form of an HTTP date is one second ahead of it.
  test.each(['1', 'Sun, 06 Nov 1994 08:49:38 GMT', 'Sunday, 06-Nov-94 08:49:38 GMT', 'Sun Nov  6 08:49:38 1994'])(
    'the pause before a retry follows a Retry-After of %s',
    async (after) => {
      const busy = { Date: 'Sun, 06 Nov 1994 08:49:37 GMT', 'Retry-After': after };
      const server = await serve({
        '/m.onnx': (response) =>
          server.requests.length === 1 ? response.writeHead(503, busy).end() : response.end(modelOf(1)),
      });
      const timers = jest.spyOn(globalThis, 'setTimeout');
      const { value } = await place.load(server.url('/m.onnx'));
      const delays = timers.mock.calls.map(([, ms]) => ms);
      timers.mockRestore();
      await server.close();
      expect([value, delays]).toEqual([1, expect.arrayContaining([1000])]);
    },
  );

  test.each([false, true])('the option sha256 hashes a download once, with cache %s', async (cache) => {
    const file = Buffer.concat([Buffer.from('{"outputs": []}'), Buffer.alloc(5e6, ' ')]);
    const { url } = await place.serve({ '/m.json': file });
    const options = { sha256: createHash('sha256').update(file).digest('hex'), cache: cache && place.cache };
    const update = jest.spyOn(Object.getPrototypeOf(createHash('sha256')), 'update');
    for (const _visit of ['first', 'second']) await withModel(`${url}/m.json`, options, () => {});
    // The server hashes the whole file for its ETag, and weftnn hashes it in blocks.
    const blocks = update.mock.calls
      .map(([content]) => content.length)
      .filter((size) => size > 1000 && size < file.length);
    update.mockRestore();
    expect(blocks.reduce((a, b) => a + b)).toBe(2 * file.length);
  });

  test('a Response that is cut is an error, and is not fetched again', async () => {
    const { url, log } = await place.serve({ '/m.onnx': modelOf(1) }, { faults: ['cut'] });
    await expect(load(await fetch(`${url}/m.onnx`))).rejects.toMatchObject({ code: 'io' });
    expect(log).toHaveLength(1);
  });

  test.each([{ retries: -1 }, { stallTimeout: 0 }, { cache: 1 }, { cache: '' }])('%j is refused', async (options) => {
    expect(await download({}, options)).toMatchObject({ code: 'invalid-input', log: [] });
  });
});
