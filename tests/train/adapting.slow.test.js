// The walk-through of docs/adapting.md, as it is written, from the tarball. Then a larger model trains in a worker.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { root } from '../../scripts/process.mjs';
import { ensureSmolLm, serveHub } from '../generate/llama-cpp.js';
import { SETUP_TIMEOUT } from '../models/both.js';
import { pageWith, useApp } from '../support/bundled-app.js';

jest.setTimeout(SETUP_TIMEOUT);

const app = useApp();
const page = readFileSync(join(root, 'docs', 'adapting.md'), 'utf8');
const firstBlock = (language) => page.match(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 's'))[1];

/** Builds a page that ends by setting its title, and gives its text. */
async function textOfPage(script, options) {
  app.write({
    'index.html': pageWith('<script type="module" src="/main.js"></script>'),
    'main.js': `${script}\ndocument.title = 'done';`,
  });
  await app.tool('vite', ['build', '--outDir', 'built']);
  const [site, tab] = [await app.serveFolder('built', options), await app.browser.newPage()];
  try {
    const failed = new Promise((_, reject) => tab.once('pageerror', reject));
    await tab.goto(site.url);
    await Promise.race([failed, tab.waitForFunction('document.title === "done"', undefined, { timeout: 600_000 })]);
    return await tab.innerText('body');
  } finally {
    await tab.close();
    await site.close();
  }
}

test('a checkpoint on the hub becomes a tuned model that answers in a browser', async () => {
  app.write({ 'facts.jsonl': firstBlock('jsonl') });
  const hub = await serveHub();
  const env = { ...process.env, HF_ENDPOINT: hub.url, WEFTNN_CACHE: join(app.dir, 'cache') };
  const printed = await app
    .run('sh', ['-ec', firstBlock('sh')], { env, timeout: SETUP_TIMEOUT })
    .finally(() => hub.close());
  expect(printed).toMatch('Glimmerfish eat copper moss.');
  expect(await textOfPage(firstBlock('js'))).toBe('The capital of Zorbia is Quillhaven.');
});

test('SmolLM2-360M trains in a worker', async () => {
  const weights = await ensureSmolLm('360M');
  await app.run('npx', ['weftnn', 'convert', weights, 'public/large.weft', '--weights', 'int4', '--no-check']);
  app.write({
    'train.js': `import { adamW, crossEntropy, importModel, lora, trainer } from 'weftnn/train';
      async function train() {
        const adapter = lora(await importModel('/large.weft'), { seed: 1 });
        const loss = (params, ids, labels) => crossEntropy(adapter.fn(params, { input_ids: ids }).logits, labels);
        const tokens = { dtype: 'int64', shape: [1, 'length'] };
        const training = trainer(loss, adapter.params, adamW(), { signature: [tokens, tokens], recompute: 'auto' });
        const ids = Array.from({ length: 65 }, (_, i) => 1000 + ((i * 37) % 101));
        const batch = [[ids.slice(0, -1)], [ids.slice(1)]];
        const first = await training.stepAsync([batch]);
        await training.stepAsync([batch]);
        return [first, training.evaluate(...batch)];
      }
      train().then(postMessage, (error) => postMessage(error.message));`,
  });
  const script = `const worker = new Worker(new URL('./train.js', import.meta.url), { type: 'module' });
    document.body.append(JSON.stringify((await new Promise((resolve) => (worker.onmessage = resolve))).data));`;
  const losses = JSON.parse(await textOfPage(script, { isolated: true }));
  expect(losses).toEqual([expect.any(Number), expect.any(Number)]);
  expect(losses[1]).toBeLessThan(losses[0]);
});
