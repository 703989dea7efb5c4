// A pipeline on a page without isolation, from a Blob that each worker reads in place.
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve } from '../support/browser.js';
import { expectClose } from '../support/compare.js';
import { runNative } from '../support/native.js';
import { tensorOf } from '../support/onnx.js';
import { LAYER_PLAN, layerFeeds, layers } from './stage-models.js';

(findChromium() ? test : test.skip)('Chromium runs the stages of a Blob', async () => {
  const feeds = layerFeeds(1);
  const browser = await launchChromium();
  const server = await serve({ routes: { '/model': layers } });
  try {
    const page = await browser.newPage();
    await page.goto(server.url);
    const { shape, data } = await page.evaluate(`(async () => {
      const { tensor } = await import('/dist/index.js');
      const { pipeline, split } = await import('/dist/pipeline/index.js');
      const running = await pipeline(split(await (await fetch('/model')).blob(), ${JSON.stringify(LAYER_PLAN)}));
      const x = tensor(Float32Array.of(${feeds.x.data}), [${feeds.x.shape}]);
      const { y } = await running.run({ x, rows: tensor([${feeds.rows.data}], [2], 'int64') });
      return { shape: y.shape, data: [...y.data] };
    })()`);
    expectClose(tensorOf(data, shape), (await runNative(layers, feeds)).y, { rtol: 1e-4, atol: 1e-5 });
  } finally {
    await browser.close();
    await server.close();
  }
});
