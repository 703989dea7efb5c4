// The worker host in Chromium: under a strict CSP, from another origin, in a service worker, and when things go wrong.
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve } from '../support/browser.js';
import * as sample from '../support/sample.js';
import { CORE_TIMEOUT_MS, checkCore } from './core.js';
import { MODEL_ROUTES } from './models.js';

// Scripts are text because Jest would otherwise be free to rewrite their `import`.
const RUN = `async ({ load, tensor }) => {
  const model = await load('/models/scale', { threads: 2 });
  return (await model.run({ x: tensor([1, 2, 3]) })).y.data.join();
}`;
const SCALED = '-2,-6,-12';

(findChromium() ? describe : describe.skip)('Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** Runs a function body in an isolated page, where `weftnn` is imported from `origin` and `run` is RUN. */
  async function inPage(body, { routes, origin = '' } = {}) {
    const server = await serve({ isolated: true, routes: { ...MODEL_ROUTES, ...routes } });
    const page = await browser.newPage();
    try {
      await page.goto(server.url);
      const result = await page.evaluate(
        `import('${origin}/dist/index.js').then(async (weftnn) => { const run = ${RUN}; ${body} })`,
      );
      return {
        result,
        workers: page.workers().length,
        binaries: server.requests.filter((path) => path.endsWith('.wasm')),
      };
    } finally {
      await page.close();
      await server.close();
    }
  }

  test.each([
    [false, 'relaxed'],
    [true, 'relaxed-threads'],
  ])(
    'passes the checks with cross-origin isolation %s, on %s',
    async (isolated, binary) => {
      const visit = async (url) => {
        const page = await browser.newPage();
        await page.goto(url, { waitUntil: 'commit' });
        return () => page.close();
      };
      const cases = [{ ...sample, name: 'sample', tolerance: { rtol: 1e-4, atol: 1e-4 } }];
      expect(await checkCore(visit, isolated, cases)).toMatchObject({ binary });
    },
    CORE_TIMEOUT_MS,
  );

  test('starts the worker and its threads from another origin', async () => {
    const other = await serve({ headers: { 'Access-Control-Allow-Origin': '*' } });
    try {
      expect(await inPage('return run(weftnn);', { origin: other.url })).toEqual({
        result: SCALED,
        workers: 2,
        binaries: [],
      });
    } finally {
      await other.close();
    }
  });

  test('runs in a service worker', async () => {
    const script = `import * as weftnn from '/dist/index.js';
      onmessage = (event) => event.waitUntil((${RUN})(weftnn).catch(String).then((y) => event.ports[0].postMessage(y)));`;
    const body = `await navigator.serviceWorker.register('/service.js', { type: 'module' });
      const { port1, port2 } = new MessageChannel();
      (await navigator.serviceWorker.ready).active.postMessage(0, [port2]);
      return new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));`;
    expect((await inPage(body, { routes: { '/service.js': script } })).result).toBe(SCALED);
  });

  test.each([
    ['a smaller shared memory when a large one is refused', 2 ** 14, 'relaxed-threads', 2],
    ['one thread when every shared memory is refused', 0, 'relaxed', 1],
  ])('takes %s', async (_, mostPages, binary, workers) => {
    const script = `import '/dist/worker.js';
      WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
        construct(Memory, [limits]) {
          if (limits.shared && limits.maximum > ${mostPages}) throw new RangeError('refused');
          return new Memory(limits);
        },
      });`;
    const body = "weftnn.configure({ workerUrl: 'phone.js', wasmUrl: 'dist/engine' }); return run(weftnn);";
    expect(await inPage(body, { routes: { '/phone.js': script } })).toEqual({
      result: SCALED,
      workers,
      binaries: [`/dist/engine/${binary}.wasm`],
    });
  });

  test('rejects when the worker is missing or dies, and starts another', async () => {
    const script = `import '/dist/worker.js';
      const listen = onmessage;
      onmessage = (event) => {
        if (event.data.method === 'run') throw new Error('sudden death');
        listen(event);
      };`;
    const body = `const outcomes = [];
      for (const workerUrl of ['missing.js', 'dying.js', undefined]) {
        weftnn.configure({ workerUrl });
        outcomes.push(await run(weftnn).catch((error) => error.code + ': ' + error.message));
      }
      return outcomes;`;
    expect((await inPage(body, { routes: { '/dying.js': script } })).result).toEqual([
      expect.stringMatching(/^engine-failed: .*workerUrl/),
      expect.stringMatching(/^engine-failed: .*sudden death/),
      SCALED,
    ]);
  });
});
