// Runs the same calls in Node, in a page and in a worker. To the browser, the file server is another origin.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as weftnn from 'weftnn';
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve, startWorker } from '../support/browser.js';
import { serveFiles } from './file-server.js';

/** `abortAfter` aborts at that many bytes, and `fetched` loads a Response. The result survives JSON. */
async function loadAndRun({ load }, url, { abortAfter, fetched, ...options }) {
  const progress = [];
  const controller = new AbortController();
  const onProgress = (event) => {
    progress.push(event);
    if (event.loaded >= abortAfter) controller.abort(new Error('enough'));
  };
  try {
    const source = fetched ? await fetch(url, { cache: 'no-store' }) : url;
    const model = await load(source, { threads: 1, onProgress, signal: controller.signal, ...options });
    const { y } = await model.run({});
    // The first model stays, so that each test does not start an engine of its own.
    if (globalThis.firstModel) await model.dispose();
    else globalThis.firstModel = model;
    return { value: y.data[0], progress };
  } catch (error) {
    return { code: error.code, message: error.message, progress };
  }
}

/** Declares `tests` for each place. They get `place`, with `call(fn, ...args)` for `fn(weftnn, ...args)` there. */
export function inEachPlace(tests) {
  const folder = mkdtempSync(join(tmpdir(), 'weftnn-cache-'));
  const servers = [];
  let browser;
  let site;
  let count = 0;
  afterEach(() => Promise.all(servers.splice(0).map((server) => server.close())));
  afterAll(async () => {
    rmSync(folder, { recursive: true, force: true });
    await globalThis.firstModel?.dispose();
    await browser?.close();
    await site?.close();
  });

  for (const name of ['Node', 'a page', 'a worker']) {
    (name === 'Node' || findChromium() ? describe : describe.skip)(`in ${name}`, () => {
      const place = {
        name,
        call: (fn, ...args) => fn(weftnn, ...args),
        load: (url, options = {}) => place.call(loadAndRun, url, options),
        async serve(files, settings) {
          servers.push(await serveFiles(files, settings));
          return servers.at(-1);
        },
      };
      beforeEach(() => {
        place.cache = join(folder, String(count++));
      });
      beforeAll(async () => {
        if (name === 'Node') return;
        browser ??= await launchChromium();
        site ??= await serve();
        const page = await browser.newPage();
        await page.goto(site.url);
        const scope = name === 'a page' ? page : await startWorker(page);
        Object.assign(place, { page, site });
        place.call = (fn, ...args) =>
          scope.evaluate(`import('/dist/index.js').then((weftnn) => (${fn})(weftnn, ...${JSON.stringify(args)}))`);
      });
      tests(place);
    });
  }
}
