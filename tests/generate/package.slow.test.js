// The first example of docs/generate.md, from the tarball, in Node and in a Vite page. A local server is the hub.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { root } from '../../scripts/process.mjs';
import { SETUP_TIMEOUT } from '../models/both.js';
import { launchChromium } from '../support/browser.js';
import { pageWith, useApp } from '../support/bundled-app.js';
import { serveHub } from './llama-cpp.js';
import { gguf } from './tiny.js';

jest.setTimeout(SETUP_TIMEOUT);

const app = useApp();
const [, example] = readFileSync(join(root, 'docs', 'generate.md'), 'utf8').match(/```js\n(.*?)```/s);
const ANSWER = /^The sky.*blue/;

test('it runs in Node, and then again offline', async () => {
  const hub = await serveHub();
  app.write({ 'main.js': example });
  const env = {
    ...process.env,
    HF_ENDPOINT: hub.url,
    XDG_CACHE_HOME: join(app.dir, 'cache'),
    WEFTNN_CACHE: join(app.dir, 'cache'),
  };
  const answer = () => app.run(process.execPath, ['main.js'], { env });
  expect(await answer().finally(() => hub.close())).toMatch(ANSWER);
  expect(await answer()).toMatch(ANSWER);
});

describe('in a Vite page', () => {
  // A page has no environment to name another hub in, so the name becomes the URL that it stands for.
  const script = example
    .replace(/'hf:(.*?)', \{/, "location.hash.slice(1) + '/$1/resolve/main/', { cache: true,")
    .replace('process.stdout.write', 'document.body.append');

  beforeAll(async () => {
    app.write({
      'index.html': pageWith('<script type="module" src="/example.js"></script>'),
      'example.js': `${script}\ndocument.title = 'done';`,
      'schema/index.html': pageWith('<script type="module" src="./schema.js"></script>'),
      'schema/public/tiny.gguf': gguf(),
      'schema/schema.js': `import { loadGenerator } from 'weftnn/generate';
        const llm = await loadGenerator('/tiny.gguf');
        document.body.append((await llm.complete('x', { schema: { const: { warp: 1 } } })).text);
        document.title = 'done';`,
    });
    for (const folder of ['.', 'schema']) await app.tool('vite', ['build', folder, '--outDir', 'built']);
  });

  async function textOf(page, url) {
    const failed = new Promise((_, reject) => page.once('pageerror', reject));
    await page.goto('about:blank');
    await page.goto(url);
    await Promise.race([failed, page.waitForFunction('document.title === "done"', undefined, { timeout: 300_000 })]);
    expect(page.workers().length).toBeGreaterThan(0);
    return page.innerText('body');
  }

  test.each([false, true])('it runs in the worker, and then again without the hub (isolation %s)', async (isolated) => {
    const [hub, site] = [await serveHub(), await app.serveFolder('built', { isolated })];
    const context = await launchChromium(join(app.dir, `profile-${isolated}`));
    const page = await context.newPage();
    try {
      expect(await textOf(page, `${site.url}/#${hub.url}`).finally(() => hub.close())).toMatch(ANSWER);
      expect(await textOf(page, `${site.url}/#${hub.url}`)).toMatch(ANSWER);
      expect(site.requests.filter((path) => path.includes('xgrammar'))).toEqual([]);
    } finally {
      await context.close();
      await site.close();
    }
  });

  test.each([
    ['built', () => app.serveFolder('schema/built')],
    ['served for development', () => app.server('vite', ['schema', '--host', '127.0.0.1'])],
  ])('a schema finds its library when the page is %s', async (_, start) => {
    const [site, page] = [await start(), await app.browser.newPage()];
    try {
      expect(await textOf(page, site.url)).toBe('{"warp":1}');
    } finally {
      await page.close();
      await site.close();
    }
  });
});
