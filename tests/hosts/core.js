// Serves page.js to a browser under a strict CSP, and judges its report.
import { text } from 'node:stream/consumers';
import { serve } from '../support/browser.js';
import { expectClose } from '../support/compare.js';
import { MODEL_ROUTES } from './models.js';
import { pack, unpack } from './wire.js';

const PAGE = '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/tests/hosts/page.js"></script>';
const CSP = { 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'" };
// Before Jest's own limit, so that a browser that hangs is closed.
const PATIENCE_MS = 280_000;
export const CORE_TIMEOUT_MS = PATIENCE_MS + 20_000;

/**
 * `visit(url)` opens the page, and returns a function that closes it. A case is `{ name, bytes, feeds, expected,
 * tolerance }`. Returns the engine binary that the page fetched, and whether it could share memory.
 */
export async function checkCore(visit, isolated, cases) {
  const routes = { ...MODEL_ROUTES, '/': PAGE, '/checks': 'begun' };
  routes['/cases'] = pack(cases.map(({ bytes, feeds }) => ({ bytes, feeds })));
  let timer;
  const reported = new Promise((resolve, reject) => {
    timer = setTimeout(() => reject(new Error(`no report came after ${server.requests.slice(-3)}`)), PATIENCE_MS);
    routes['/report'] = async (request, response) => {
      resolve(unpack(await text(request)));
      response.end();
    };
  });
  const server = await serve({ folders: ['dist', 'tests/hosts'], routes, isolated, headers: CSP });
  let close;
  try {
    close = await visit(server.url);
    const { failures, results, ...page } = await reported;
    cases.forEach(({ name, expected, tolerance }, i) => {
      try {
        if (typeof results[i] === 'string') throw new Error(results[i]);
        expectClose(results[i], expected, tolerance);
      } catch (error) {
        failures.push(`${name}: ${error.message}`);
      }
    });
    expect(failures).toEqual([]);
    expect(page.isolated).toBe(isolated);
    // One of the checks edits a graph, which takes an engine on the page's own thread too.
    const binaries = server.requests
      .slice(0, server.requests.indexOf('/checks'))
      .filter((path) => path.endsWith('.wasm'));
    expect(new Set(binaries).size).toBe(1);
    return { binary: binaries[0].replace(/.*\/|\.wasm/g, ''), canShare: page.canShare };
  } finally {
    clearTimeout(timer);
    await close?.();
    await server.close();
  }
}
