import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve, startWorker } from '../support/browser.js';
import { expectCloseToScale } from '../support/compare.js';
import { bytes, expected, feeds, toJson } from '../support/sample.js';

/** Runs in the browser. It is text because Jest would otherwise be free to rewrite the `import`. */
const runModel = (options) => `(async () => {
  const { load, tensor } = await import('/dist/index.js');
  const x = ${JSON.stringify(toJson(feeds.x))};
  const model = await load('/model.onnx', ${JSON.stringify(options)});
  const { y } = await model.run({ x: tensor(Float32Array.from(x.data), x.shape) });
  await model.dispose();
  return { y: { ...y, data: Array.from(y.data) }, isolated: crossOriginIsolated };
})()`;

(findChromium() ? describe : describe.skip)('Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  describe.each([false, true])('with cross-origin isolation %s', (isolated) => {
    test.each([
      ['a page', (page) => page, { threads: 2 }],
      ["a page's main thread", (page) => page, { worker: false, threads: 2 }],
      ['a module worker', startWorker, { threads: 2 }],
    ])('runs a model from %s', async (place, enter, options) => {
      const server = await serve({ isolated, routes: { '/model.onnx': bytes } });
      const page = await browser.newPage();
      try {
        const errors = [];
        page.on('pageerror', (error) => errors.push(error.message));
        await page.goto(server.url);
        const result = await (await enter(page)).evaluate(runModel(options));
        expect(result.isolated).toBe(isolated);
        expectCloseToScale(result.y, expected.y, 1e-5);
        expect(errors).toEqual([]);

        const binaries = [...new Set(server.requests.filter((path) => path.endsWith('.wasm')))];
        expect(binaries).toHaveLength(1);
        if (!isolated) expect(binaries).toEqual(['/dist/engine/relaxed.wasm']);
        if (isolated) {
          expect(binaries).toEqual(['/dist/engine/relaxed-threads.wasm']);
          expect(page.workers().length).toBe(place === "a page's main thread" ? 1 : 2);
        }
      } finally {
        await page.close();
        await server.close();
      }
    });
  });
});
