// Gives each contestant a cross-origin isolated page of its own in Chromium, and a worker there, where it may block.
import { launchChromium, startWorker } from '../../tests/support/browser.js';
import { ask } from './calls.js';
import { settle } from './settle.js';
import { createSite } from './site.js';

const IMPORTS = { '@litertjs/wasm-utils': '/node_modules/@litertjs/wasm-utils/dist/index.js' };
const PAGE = `<!doctype html><link rel="icon" href="data:,"><script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`;

/** The CPU seconds that all of the browser's processes have used. */
async function cpuTime(session) {
  const { processInfo } = await session.send('SystemInfo.getProcessInfo');
  return processInfo.reduce((sum, process) => sum + process.cpuTime, 0);
}

/** Runs in the browser. */
async function answerWith([module, request]) {
  const { answer } = await import('/bench/hosts/calls.js');
  return answer(await import(`/bench/${module}.js`), request);
}

const callIn = (place, module, name, argument) =>
  ask((request) => place.evaluate(answerWith, [module, request]), name, argument);

/** @returns {Promise<import('./hosts.js').Host>} */
export async function openChromiumHost() {
  const browser = await launchChromium();
  const session = await browser.newBrowserCDPSession();
  const site = createSite({ '/': PAGE });
  const server = await site.serve(true);
  return {
    title: `Chromium ${Number.parseInt(browser.version(), 10)}`,
    locate: site.locate,
    locateBuild: site.locateBuild,

    async start(runtime) {
      const page = await browser.newPage();
      await page.goto(server.url);
      // LiteRT.js loads its engine as a classic script, which a module worker cannot. wllama has a worker of its own.
      const place = ['litert', 'wllama'].includes(runtime) ? page : await startWorker(page);
      return {
        call: (name, argument) => callIn(place, 'hosts/contestant', name, argument),
        settle: () => settle(() => cpuTime(session), 50),
        close: () => page.close(),
      };
    },

    async onPage([name, module], { path, ...rest }, isolated) {
      const ownServer = await site.serve(isolated);
      const page = await browser.newPage();
      try {
        await page.goto(ownServer.url);
        // A new window keeps the browser busy for a while.
        await settle(() => cpuTime(session), 250);
        return await callIn(page, module, name, { url: site.locate(path), ...rest });
      } finally {
        await page.close();
        await ownServer.close();
      }
    },

    async close() {
      await browser.close();
      await server.close();
    },
  };
}
