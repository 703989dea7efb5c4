// Gives each contestant a worker of its own in Firefox or WebKit. Playwright cannot drive these browsers, so their
// cross-origin isolated page asks the server for each call.
import { text } from 'node:stream/consumers';
import { pack } from '../../tests/hosts/wire.js';
import { ask } from './calls.js';
import { groupCpuSeconds } from './cpu-time.js';
import { settle } from './settle.js';
import { createSite } from './site.js';

const PAGE =
  '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/bench/hosts/polling-page.js"></script>';
const PATIENCE_MS = 300_000;
const SIGNALS = ['SIGINT', 'SIGTERM'];

/**
 * @param {(url: string) => Promise<{ pid: number, close: () => Promise<void> }>} launch
 * @param {(userAgent: string) => string} titleOf
 * @returns {Promise<import('./hosts.js').Host>}
 */
export async function openPollingHost(launch, titleOf) {
  // A request from the page carries its answer to the last order, and the response to it is the next order.
  let onPoll;
  let pendingResponse;
  const poll = async (request, response) => {
    pendingResponse = response;
    onPoll(await text(request));
  };
  const nextPoll = () =>
    new Promise((resolve, reject) => {
      onPoll = resolve;
      setTimeout(() => reject(new Error('the browser does not answer')), PATIENCE_MS).unref();
    });
  const order = (fields) => {
    pendingResponse.end(pack(fields));
    return nextPoll();
  };

  const site = createSite({ '/': PAGE, '/poll': poll });
  const server = await site.serve(true);
  let browser;
  let userAgent;
  // The browser is in a process group of its own, which a signal to the benchmark's does not reach.
  const interrupt = () => close().finally(() => process.exit(1));
  for (const signal of SIGNALS) process.once(signal, interrupt);
  async function close() {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    await browser?.close();
    await server.close();
  }
  try {
    const opened = nextPoll();
    browser = await launch(server.url);
    userAgent = await opened;
  } catch (error) {
    await close();
    throw error;
  }

  let workers = 0;
  return {
    title: titleOf(userAgent),
    locate: site.locate,
    locateBuild: site.locateBuild,
    close,

    async start() {
      const worker = workers++;
      await order({ action: 'start', worker });
      return {
        call: (name, argument) => ask((request) => order({ action: 'call', worker, request }), name, argument),
        settle: () => settle(() => groupCpuSeconds(browser.pid), 80),
        close: () => order({ action: 'end', worker }),
      };
    },
  };
}
