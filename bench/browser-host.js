// Gives each contestant a cross-origin isolated page of its own in Chromium, and a worker there, where it may block.
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import { cachePath } from '../scripts/cache.mjs';
import { root } from '../scripts/process.mjs';
import { launchChromium, serve, startWorker } from '../tests/support/browser.js';
import { storageOf } from '../tests/support/dtypes.js';
import { mapValues } from './contestant.js';
import { settle } from './settle.js';

const IMPORTS = { '@litertjs/wasm-utils': '/node_modules/@litertjs/wasm-utils/dist/index.js' };
const PAGE = `<!doctype html><link rel="icon" href="data:,"><script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`;

// In this folder, the bundle finds the engine's files where the modules would.
const BUNDLE = '/dist/engine/weftnn.js';

/** The peers ship as one file each, and an app would bundle weftnn too. */
async function bundle() {
  const entryPoints = [join(root, 'dist', 'index.js')];
  return (await build({ entryPoints, bundle: true, minify: true, format: 'esm', write: false })).outputFiles[0].text;
}

/** The CPU seconds that all of the browser's processes have used. */
async function cpuTime(session) {
  const { processInfo } = await session.send('SystemInfo.getProcessInfo');
  return processInfo.reduce((sum, process) => sum + process.cpuTime, 0);
}

/** Runs in the browser. Playwright copies arrays slowly, element by element, so tensors travel as base64. */
async function callContestant([name, argument, module = 'contestant']) {
  const contestant = await import(`/bench/${module}.js`);
  for (const feed of Object.values(argument?.feeds ?? {})) {
    feed.data = new globalThis[feed.array](Uint8Array.fromBase64(feed.data).buffer);
  }
  const result = await contestant[name](argument);
  if (name !== 'outputs') return result;
  const base64 = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength).toBase64();
  return contestant.mapValues(result, (tensor) => ({ ...tensor, data: base64(tensor.data) }));
}

function encodeFeed({ dtype, shape, data }) {
  return {
    dtype,
    shape,
    array: data.constructor.name,
    data: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64'),
  };
}

const decodeOutput = ({ dtype, shape, data }) => ({
  dtype,
  shape,
  data: storageOf(dtype, Buffer.from(data, 'base64')),
});

export async function openBrowserHost() {
  const browser = await launchChromium();
  const session = await browser.newBrowserCDPSession();
  const routes = { '/': PAGE, [BUNDLE]: await bundle() };
  const server = await serve({ folders: ['dist', 'bench', 'node_modules'], routes, isolated: true });
  return {
    title: `Chromium ${browser.version()}`,
    runtimes: ['weftnn', 'web', 'litert'],

    locate(file) {
      const path = `/${relative(cachePath(), file)}`;
      routes[path] = { file };
      // Runtimes look for external data beside the model.
      routes[`${path}.data`] = { file: `${file}.data` };
      return server.url + path;
    },

    async start(runtime) {
      const page = await browser.newPage();
      await page.goto(server.url);
      // LiteRT.js loads its engine as a classic script, which a module worker cannot.
      const place = runtime === 'litert' ? page : await startWorker(page);
      return {
        async call(name, argument) {
          if (name === 'peakBytes') return undefined;
          if (name === 'settle') return settle(() => cpuTime(session), 50);
          const encoded = argument?.feeds ? { ...argument, feeds: mapValues(argument.feeds, encodeFeed) } : argument;
          const result = await place.evaluate(callContestant, [name, encoded]);
          return name === 'outputs' ? mapValues(result, decodeOutput) : result;
        },
        close: () => page.close(),
      };
    },

    /** Calls a function of a module in bench/ on a page's main thread, with the model's `url` and the rest of `work`. */
    async onPage([name, module], { path, feeds, ...rest }, isolated) {
      const work = { url: new URL(this.locate(path)).pathname, feeds: mapValues(feeds, encodeFeed), ...rest };
      const site = await serve({ folders: ['dist', 'bench'], routes, isolated });
      const page = await browser.newPage();
      try {
        await page.goto(site.url);
        // A new window keeps the browser busy for a while.
        await settle(() => cpuTime(session), 250);
        return await page.evaluate(callContestant, [name, work, module]);
      } finally {
        await page.close();
        await site.close();
      }
    },

    /** Loads and runs a model from a page's main thread, with and without isolation. */
    async responsiveness({ path, feeds }, binary) {
      const results = [];
      for (const isolated of [true, false]) {
        const work = { path, feeds, binary: isolated ? binary : binary?.replace('-threads', '') };
        results.push({ isolated, ...(await this.onPage(['responsiveness', 'responsiveness'], work, isolated)) });
      }
      return results;
    },

    async close() {
      await browser.close();
      await server.close();
    },
  };
}
