import { findChromium } from '../../scripts/setup/chromium.mjs';
import { MODEL_ROUTES } from '../hosts/models.js';
import { launchChromium, serve, startWorker } from '../support/browser.js';

const APP = `import { importModel, init, ops, tensor, trace } from '/dist/ops/index.js';
export async function run() {
  await init({ threads: 2 });
  const { fn, params } = await importModel('/models/scale');
  const pick = trace((x, i) => ops.gather(fn(params, { x }).y, i), { name: 'pick' });
  const x = ops.add([0, 1, 2], 1);
  try {
    pick(x, tensor([7n]));
  } catch (error) {
    return [pick(x, tensor([2n])).read().data.join(), error.message.split('\\n')[1]];
  }
}`;

(findChromium() ? describe : describe.skip)('weftnn/ops in Chromium', () => {
  let browser;
  let server;
  beforeAll(async () => {
    browser = await launchChromium();
    server = await serve({ isolated: true, routes: { ...MODEL_ROUTES, '/app.js': APP } });
  });
  afterAll(() => Promise.all([browser?.close(), server?.close()]));

  test.each([
    ['a page', (page) => page],
    ['a module worker, with threads', startWorker],
  ])('works in %s', async (_, enter) => {
    const page = await browser.newPage();
    await page.goto(server.url);
    const result = await (await enter(page)).evaluate("import('/app.js').then(({ run }) => run())");
    expect(result).toEqual(['-12', expect.stringMatching(/^ {2}in pick \(http:.*\/app\.js:5:\d+\)$/)]);
    await page.close();
  });

  test('the entry point for inference loads none of it', async () => {
    const page = await browser.newPage();
    await page.goto(server.url);
    server.requests.length = 0;
    await page.evaluate("import('/dist/index.js').then(() => 0)");
    expect(server.requests).toContain('/dist/model/load.js');
    expect(server.requests.filter((path) => path.includes('/ops/'))).toEqual([]);
  });
});
