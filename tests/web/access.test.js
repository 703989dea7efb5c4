// Files that take a header or a signature, and secrets that must go nowhere else.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { load } from 'weftnn';
import { importModel } from 'weftnn/ops';
import { failure } from '../api/support.js';
import { dataOf, modelOf, modelWithData } from './file-server.js';
import { inEachPlace } from './places.js';

const FILES = { '/m.onnx': modelWithData('w.bin'), '/w.bin': dataOf(3) };
const headers = { Authorization: 'Bearer hunter2' };
const GUARDED = {
  validator: 'date',
  allowsHeaders: true,
  admits: (request) => request.headers.authorization === headers.Authorization,
};
const sawSecret = ({ log }) => JSON.stringify(log).includes('hunter2');

inEachPlace((place) => {
  const answer = async (url, options) => {
    const { value, message } = await place.load(url, options);
    return value ?? message;
  };

  describe('the option headers', () => {
    test.each([false, true])('goes with the model, its data, retries and checks, with worker %s', async (worker) => {
      const server = await place.serve({ ...FILES }, { ...GUARDED, faults: ['cut', undefined, 503] });
      const options = { headers, cache: place.cache, worker };
      expect(await answer(`${server.url}/m.onnx`, options)).toBe(3);
      server.files['/w.bin'] = dataOf(4);
      expect(await answer(`${server.url}/m.onnx`, options)).toBe(4);
      expect(server.log.filter(({ status }) => status === 403)).toEqual([]);
      expect(await answer(`${server.url}/m.onnx`, { cache: place.cache, worker })).toMatch(/HTTP 403/);
    });

    test('follows a redirect within the origin, and stays behind at one that leaves it', async () => {
      const cdn = await place.serve({ '/blob': modelOf(2) }, { allowsHeaders: true });
      const redirects = { '/near.onnx': '/m.onnx', '/far.onnx': '/hop', '/hop': `${cdn.url}/blob` };
      const server = await place.serve(FILES, { ...GUARDED, redirects });
      expect(await answer(`${server.url}/near.onnx`, { headers })).toBe(3);
      expect(await answer(`${server.url}/far.onnx`, { headers })).toBe(2);
      expect(sawSecret(cdn)).toBe(false);
    });

    test('keeps a header of any other name from another origin too', async () => {
      const cdn = await place.serve({ '/blob': modelOf(2) }, { allowsHeaders: true });
      const server = await place.serve({}, { allowsHeaders: true, redirects: { '/m.onnx': `${cdn.url}/blob` } });
      const result = await answer(`${server.url}/m.onnx`, { headers: { 'X-Api-Key': 'hunter2' } });
      expect(String(result)).toMatch(place.name === 'Node' ? /^2$/ : /it redirects.*Give the final URL/);
      expect([sawSecret(server), sawSecret(cdn)]).toEqual([true, false]);
    });

    test('does not go with external data on another origin', async () => {
      const [server, other] = [await place.serve(FILES, GUARDED), await place.serve(FILES, { allowsHeaders: true })];
      const externalData = { 'w.bin': `${other.url}/w.bin` };
      expect(await answer(`${server.url}/m.onnx`, { headers, externalData })).toBe(3);
      expect(sawSecret(other)).toBe(false);
    });

    test('does not go to where a Response was redirected', async () => {
      const cdn = await place.serve(FILES, { allowsHeaders: true });
      const server = await place.serve({}, { redirects: { '/m.onnx': `${cdn.url}/m.onnx` } });
      expect(await answer(`${server.url}/m.onnx`, { headers, fetched: true })).toBe(3);
      expect(sawSecret(cdn)).toBe(false);
    });

    test.each([[{ Authorization: 'hunter2\nmore' }], [{ 'hunter2 ': 'a' }], [{ Authorization: null }], ['hunter2']])(
      'is refused unquoted if it is %j',
      async (bad) => {
        const server = await place.serve(FILES);
        const { code, message } = await place.load(`${server.url}/m.onnx`, { headers: bad });
        expect([code, message.includes('hunter2'), server.log]).toEqual(['invalid-input', false, []]);
      },
    );
  });

  describe.each([false, true])('external data of a signed URL, with a Response %s', (fetched) => {
    test('is found if the signature holds for the folder', async () => {
      const server = await place.serve(FILES, { admits: ({ url }) => url.endsWith('?sig=hunter2') });
      expect(await answer(`${server.url}/m.onnx?sig=hunter2`, { fetched })).toBe(3);
    });

    test('is found beside the URL that redirects, or else the error names externalData', async () => {
      const blobs = { '/a1': FILES['/m.onnx'], '/b2': FILES['/w.bin'] };
      const cdn = await place.serve(blobs, { admits: ({ url }) => /^\/(\w+)\?sig=hunter2\1$/.test(url) });
      const signed = (name) => `${cdn.url}/${name}?sig=hunter2${name}`;
      const server = await place.serve({}, { redirects: { '/m.onnx': signed('a1'), '/w.bin': signed('b2') } });
      const result = await answer(`${server.url}/m.onnx`, { fetched });
      expect(String(result)).toMatch(fetched ? /HTTP 403.*"w\.bin".*externalData/ : /^3$/);
      expect(String(result)).not.toMatch(/hunter2/);
      const externalData = { 'w.bin': `${server.url}/w.bin` };
      expect(await answer(`${server.url}/m.onnx`, { fetched, externalData })).toBe(3);
    });
  });

  if (place.name !== 'Node') return;

  test('the cache holds neither the headers nor the signature of a redirect', async () => {
    const redirects = { '/m.onnx': '/blob?X-Amz-Signature=hunter2' };
    const server = await place.serve({ '/blob': modelOf(1) }, { ...GUARDED, redirects });
    expect(await answer(`${server.url}/m.onnx`, { headers: new Headers(headers), cache: place.cache })).toBe(1);
    const [entry] = readdirSync(join(place.cache, 'v1'));
    expect(readFileSync(join(place.cache, 'v1', entry)).includes('hunter2')).toBe(false);
  });

  test('headers go with the external data of bytes, and to importModel', async () => {
    const server = await place.serve(FILES, GUARDED);
    const externalData = { 'w.bin': `${server.url}/w.bin` };
    expect(await answer(FILES['/m.onnx'], { headers, externalData })).toBe(3);
    const imported = await importModel(`${server.url}/m.onnx`, { headers });
    expect(Object.keys(imported.params)).toEqual(['w']);
    imported.dispose();
  });

  test.each([
    ['a password', (url) => url.replace('//', '//user:hunter2@'), /m\.onnx: a URL may not hold a user or a password/],
    ['a password, and a bad port', (url) => url.replace('//', '//user:hunter2@').replace('/m.', 'x/m.'), /not a URL/],
    ['a signature', (url) => `${url}?v=2&sig=hunter2`, /m\.onnx\?v=2: HTTP 404/],
  ])('no part of an error shows %s', async (_, change, message) => {
    const server = await place.serve({});
    for (const options of [{}, { cache: place.cache }, { worker: true }, { headers }]) {
      const error = await failure(load(change(`${server.url}/m.onnx`), options));
      expect(error.message).toMatch(message);
      expect(inspect(error, { depth: 9 })).not.toMatch(/hunter2/);
    }
  });
});
