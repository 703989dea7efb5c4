// Chromium's WebGPU, on its software adapter.
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { bytesOf, gguf, referenceGreedy } from '../generate/tiny.js';
import { launchChromium, serve } from '../support/browser.js';
import { expectCloseToScale } from '../support/compare.js';
import { bytes, expected, feeds, toJson } from '../support/sample.js';

const prompt = bytesOf('Once upon a loom');

// These run in the browser. They are text because Jest would otherwise be free to rewrite the `import`.
const runModel = (options) => `(async () => {
  const { load, memory, tensor } = await import('/dist/index.js');
  const x = ${JSON.stringify(toJson(feeds.x))};
  const model = await load('/model.onnx', ${JSON.stringify(options)});
  const { y } = await model.run({ x: tensor(Float32Array.from(x.data), x.shape) });
  const usesGpu = (await memory()).gpuBytes > 0;
  await model.dispose();
  return { y: { ...y, data: Array.from(y.data) }, usesGpu, left: (await memory()).gpuBytes };
})()`;

const generate = `(async () => {
  const { loadGenerator } = await import('/dist/entries/generate/index.js');
  const llm = await loadGenerator('/model.gguf', { device: 'webgpu' });
  return (await llm.complete([${prompt}], { maxTokens: 4, ignoreEos: true })).tokens;
})()`;

(findChromium() ? describe : describe.skip)('Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium(undefined, ['--enable-unsafe-webgpu']);
  });
  afterAll(() => browser?.close());

  async function evaluate(script, isolated = false) {
    const server = await serve({ isolated, routes: { '/model.onnx': bytes, '/model.gguf': gguf() } });
    const page = await browser.newPage();
    try {
      await page.goto(server.url);
      return [await page.evaluate(script), server.requests];
    } finally {
      await page.close();
      await server.close();
    }
  }

  test.each([
    ['in the worker', { device: 'webgpu' }, false],
    ['on an isolated page', { device: 'webgpu', worker: false }, true],
    ["on the CPU, without the GPU's files", {}, false],
  ])('runs a model %s', async (_, options, isolated) => {
    const [{ y, ...usage }, requests] = await evaluate(runModel(options), isolated);
    const usesGpu = options.device !== undefined;
    expectCloseToScale(y, expected.y, 1e-5);
    expect(usage).toEqual({ usesGpu, left: 0 });
    const fetched = new Set(requests.filter((path) => /gpu/.test(path) && path.startsWith('/dist/engine/')));
    expect([...fetched].sort()).toEqual(usesGpu ? ['/dist/engine/gpu.js', '/dist/engine/webgpu.wasm'] : []);
  });

  test('generates text in the worker', async () => {
    expect((await evaluate(generate))[0]).toEqual(referenceGreedy(prompt, 4));
  });
});
