// When a run happens, among the other events of a Node server or a page.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { load } from 'weftnn';
import { InferenceSession, Tensor } from 'weftnn/ort';
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { liveBytes } from '../api/support.js';
import { MODEL_ROUTES, MODELS } from '../hosts/models.js';
import { launchChromium, serve } from '../support/browser.js';
import { tensorOf } from '../support/onnx.js';

const feedsOf = (value) => ({ x: new Tensor('float32', [value, 0, 0]) });
const firstOf = ({ y }) => y.data[0];

describe('in Node', () => {
  let session;
  beforeEach(async () => {
    session = await InferenceSession.create(MODELS.scale);
  });
  afterEach(() => session.release());

  test('each run comes after the events that were waiting', async () => {
    const order = [];
    for (const step of [1, 2, 3]) {
      setImmediate(() => order.push('event'));
      order.push(firstOf(await session.run(feedsOf(step))));
    }
    expect(order).toEqual(['event', -2, 'event', -4, 'event', -6]);
  });

  test('a client gets the tokens of a server that goes on until it hears from that client', async () => {
    let heard = false;
    const server = createServer(async (_, response) => {
      for (let count = 0; !heard && count < 100_000; count++)
        response.write(`${firstOf(await session.run(feedsOf(1)))} `);
      response.end(heard ? 'heard' : 'gave up');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    let text = '';
    for await (const chunk of (await fetch(`http://127.0.0.1:${server.address().port}`)).body) {
      heard = true;
      text += Buffer.from(chunk);
    }
    server.closeAllConnections();
    server.close();
    expect(text).toMatch(/^-2 .*heard$/);
  });

  test('feeds are taken at the call, and runs end in order, however many wait and whichever fail', async () => {
    const feeds = feedsOf(0);
    const ended = [];
    const runs = Array.from({ length: 3000 }, (_, i) => {
      feeds.x.data[0] = i + 1;
      return session.run(feeds).then((results) => ended.push(firstOf(results)));
    });
    await expect(session.run({ x: new Tensor('float32', [1]) })).rejects.toThrow(/x/);
    await Promise.all([...runs, session.release()]);
    expect(ended).toEqual(runs.map((_, i) => -2 * (i + 1)));
  });

  test('runs that wait do not pile their feeds up in the engine', async () => {
    const bytes = await InferenceSession.create(MODELS.bytes);
    const x = new Tensor('uint8', new Uint8Array(2 ** 22));
    const runs = Array.from({ length: 40 }, () => bytes.run({ x }).then(() => {}));
    expect(await liveBytes()).toBeLessThan(20 * 2 ** 22);
    await Promise.all([...runs, bytes.release()]);
  });

  test.each([
    ['model.run', {}],
    ['model.run with a signal', { signal: new AbortController().signal }],
  ])('timers fire in a loop of %s too', async (_, options) => {
    const model = await load(MODELS.scale);
    let fired = false;
    setTimeout(() => {
      fired = true;
    });
    for (let count = 0; !fired && count < 1e6; count++) await model.run({ x: tensorOf([1, 2, 3]) }, options);
    expect(fired).toBe(true);
    await model.dispose();
  });

  test("a stream's runs and resets keep their order while they wait for events", async () => {
    const model = await load(MODELS.count);
    const stream = await model.stream({ carry: { next: 'total' } });
    const step = () => stream.run({ steps: tensorOf([1], [], 'int64') }).then(firstOf);
    await step();
    // Uses up the time that runs may take in one turn of the event loop.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    expect(await Promise.all([step(), step(), stream.reset(), step()])).toEqual([2, 3, undefined, 1]);
    await model.dispose();
  });
});

(findChromium() ? describe : describe.skip)('on a page', () => {
  let browser;
  let server;
  beforeAll(async () => {
    [browser, server] = await Promise.all([launchChromium(), serve({ isolated: true, routes: MODEL_ROUTES })]);
  });
  afterAll(() => Promise.all([browser?.close(), server?.close()]));

  test.each([
    ['', false],
    ['env.wasm.numThreads = 1', false],
    ['env.wasm.numThreads = 4', false],
    ['env.wasm.proxy = true', true],
    ['env.weftnn.worker = true', true],
    ['env.wasm.proxy = true; env.weftnn.worker = false', false],
  ])('after "%s", a worker is used: %s', async (setting, usesWorker) => {
    const page = await browser.newPage();
    await page.goto(server.url);
    const result = await page.evaluate(`import('/dist/ort/index.js').then(async ({ env, InferenceSession, Tensor }) => {
      ${setting};
      const session = await InferenceSession.create('/models/scale');
      let ended = false;
      const running = session.run({ x: new Tensor('float32', [1, 2, 3]) }).finally(() => (ended = true));
      // No event can come between these steps.
      for (let step = 0; step < 100; step++) await 0;
      return { endedBeforeAnyEvent: ended, y: (await running).y.data.join() };
    })`);
    const hasWorker = page.workers().some((worker) => !worker.url().endsWith('/web-pool.js'));
    expect({ ...result, hasWorker }).toEqual({
      endedBeforeAnyEvent: !usesWorker,
      y: '-2,-6,-12',
      hasWorker: usesWorker,
    });
    await page.close();
  });
});
