// The pool of threads on a page's main thread, which may not block.
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve } from '../support/browser.js';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/native.js';
import { model, node } from '../support/onnx.js';
import { rng } from '../support/random.js';

const random = rng(1);
const x = random.tensor([96, 512]);
const bytes = model({
  nodes: [node('MatMul', ['x', 'w'], ['y'])],
  inputs: { x },
  initializers: { w: random.tensor([512, 64]) },
  outputs: { y: { dtype: 'float32', shape: [96, 64] } },
});

const APP = `import { env, InferenceSession, Tensor } from '/dist/ort/index.js';
export async function run(numThreads, data) {
  env.wasm.numThreads = numThreads;
  const session = await InferenceSession.create('/model.onnx');
  const feeds = { x: new Tensor('float32', data, [96, 512]) };
  let heardEvent = false;
  setTimeout(() => (heardEvent = true));
  const results = new Set();
  for (let i = 0; i < 50; i++) results.add((await session.run(feeds)).y.data.join());
  return { heardEvent, results: [...results] };
}`;

(findChromium() ? describe : describe.skip)("weftnn/ort on an isolated page's main thread", () => {
  let browser;
  let onOneThread;

  async function visit(threads, options = {}) {
    const routes = { '/model.onnx': bytes, '/app.js': APP, ...options.routes };
    const server = await serve({ isolated: true, ...options, routes });
    const page = await browser.newPage();
    try {
      const errors = [];
      page.on('pageerror', (error) => errors.push(error.message));
      await page.goto(server.url);
      const result = await page.evaluate(`import('/app.js').then(({ run }) => run(${threads}, [${x.data}]))`);
      // A thread that has come up never returns to its event loop, so only its URL can be asked for.
      const threadCount = 1 + page.workers().filter((worker) => worker.url().endsWith('/web-pool.js')).length;
      return { ...result, errors, threadCount };
    } finally {
      await page.close();
      await server.close();
    }
  }

  beforeAll(async () => {
    browser = await launchChromium();
    onOneThread = await visit(1);
  });
  afterAll(() => browser?.close());

  test("starts no thread if told so, and gives onnxruntime's result", async () => {
    expect(onOneThread).toEqual({ heardEvent: false, results: [expect.any(String)], errors: [], threadCount: 1 });
    const data = Float32Array.from(onOneThread.results[0].split(','), Number);
    expectCloseToScale({ dtype: 'float32', shape: [96, 64], data }, (await runNative(bytes, { x })).y, 1e-5);
  });

  test('gives the same bits on three threads, and still lets no event into a run', async () => {
    expect(await visit(3)).toEqual({ ...onOneThread, threadCount: 3 });
  });

  test('takes a thread for each core by default', async () => {
    const page = await browser.newPage();
    const cores = await page.evaluate('navigator.hardwareConcurrency');
    await page.close();
    expect(await visit(undefined)).toEqual({ ...onOneThread, threadCount: Math.min(cores, 8) });
  });

  test.each([
    ['a policy forbids workers', { headers: { 'Content-Security-Policy': "worker-src 'none'" } }],
    ['creating a worker throws', { headers: { 'Content-Security-Policy': "require-trusted-types-for 'script'" } }],
    ['their script is missing', { routes: { '/dist/engine/web-pool.js': (_, reply) => reply.writeHead(404).end() } }],
  ])('goes on without threads when %s', async (_, options) => {
    expect(await visit(3, options)).toMatchObject({ results: onOneThread.results, errors: [] });
  });
});
