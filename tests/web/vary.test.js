// One URL gives several files with equal validators, and the option headers chooses among them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dataOf, modelOf, modelWithData } from './file-server.js';
import { inEachPlace } from './places.js';

const MODELS = { '/m.onnx': modelOf(9), 'hunter1/m.onnx': modelOf(1), 'hunter2/m.onnx': modelOf(2) };
const NO_COPY = expect.stringMatching(/cannot download/);

inEachPlace((place) => {
  let server;
  const start = async (files, settings) => {
    server = await place.serve(files, { validator: 'equal', allowsHeaders: true, ...settings });
  };
  const answer = async (headers) => {
    const { value, message } = await place.load(`${server.url}/m.onnx`, { cache: place.cache, retries: 0, headers });
    return value ?? message;
  };
  const offline = async (headers) => {
    server.down = true;
    return answer(headers).finally(() => Object.assign(server, { down: false }));
  };
  const [one, two] = [{ 'x-model': 'hunter1' }, { 'x-model': 'hunter2' }];

  describe.each(['Vary', undefined])('where the server exposes %s', (exposes) => {
    test('another value, or none, gets its own model, and the same value the copy', async () => {
      await start(MODELS, { varies: 'X-Model', exposes });
      expect([await answer(), await answer(one), await answer(), await answer(two)]).toEqual([9, 1, 9, 2]);
      server.sent();
      expect([await answer(two), server.sent()]).toEqual([2, 0]);
      expect([await offline(one), await offline(), await offline(two)]).toEqual([NO_COPY, NO_COPY, 2]);
    });

    test('and its own data', async () => {
      const model = modelWithData('w.bin');
      await start(
        { 'hunter1/m.onnx': model, 'hunter2/m.onnx': model, 'hunter1/w.bin': dataOf(1), 'hunter2/w.bin': dataOf(2) },
        { varies: 'X-Model', exposes },
      );
      expect([await answer(one), await answer(two), await offline(two), await offline(one)]).toEqual([
        1,
        2,
        2,
        NO_COPY,
      ]);
    });

    test('another token gets its own model from the server, and the copy offline', async () => {
      await start(MODELS, { varies: 'Authorization', exposes });
      expect([await answer({ Authorization: 'hunter1' }), await answer({ Authorization: 'hunter2' })]).toEqual([1, 2]);
      expect([await offline({ Authorization: 'refreshed' }), await offline()]).toEqual([2, 2]);
    });
  });

  test('a header that Vary does not name causes no download', async () => {
    await start(MODELS, { varies: 'X-Model', exposes: 'Vary' });
    await answer({ ...one, Authorization: 'a', 'X-Trace': 'a' });
    server.sent();
    expect([await answer({ ...one, Authorization: 'b', 'X-Trace': 'b' }), server.sent()]).toEqual([1, 0]);
    expect(await offline(one)).toBe(1);
  });

  if (place.name !== 'Node') return;

  test('a header may have chosen where a redirect led', async () => {
    await start({ '/blob': modelOf(1) }, { redirects: { '/m.onnx': '/blob' } });
    expect([await answer(one), await offline(two), await offline(one)]).toEqual([1, NO_COPY, 1]);
  });

  test.each(['X-Model', 'Authorization'])('the value of %s is not stored', async (varies) => {
    await start(MODELS, { varies });
    expect(await answer({ [varies]: 'hunter2' })).toBe(2);
    const [entry] = readdirSync(join(place.cache, 'v1'));
    expect(readFileSync(join(place.cache, 'v1', entry)).includes('hunter2')).toBe(false);
  });
});
