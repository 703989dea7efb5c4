// A real Chromium, and a server on the loopback address for it to load files from.
import { createReadStream, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { root } from '../../scripts/process.mjs';
import { findChromium, NO_CHROMIUM } from '../../scripts/setup/chromium.mjs';

const TYPES = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};
export const ISOLATION = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};
const BUILT_IN = {
  '/': '<!doctype html><title>weftnn</title><link rel="icon" href="data:,">',
  '/idle-worker.js': 'postMessage("ready");',
};

/** With `profile`, a folder, it gives a context that stores on disk. Any other is private, and stores in memory. */
export function launchChromium(profile, args = ['--disable-gpu']) {
  const executablePath = findChromium();
  if (!executablePath) throw new Error(NO_CHROMIUM);
  const { chromium } = createRequire(import.meta.url)('playwright-core');
  const options = { executablePath, args: [...args, '--disable-quic'] };
  return profile ? chromium.launchPersistentContext(profile, options) : chromium.launch(options);
}

/**
 * Serves a blank page at `/`, the checkout's `folders`, and `routes`: by URL path, bytes, text, `{ file }` or a handler.
 * `isolated` turns on cross-origin isolation. `requests` lists the paths that have been asked for.
 */
export async function serve({ folders = ['dist'], routes = {}, isolated = false, headers = {} } = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    const path = new URL(request.url, 'http://localhost').pathname;
    requests.push(path);
    const inFolder = folders.some((folder) => path.startsWith(`/${folder}/`));
    const content = routes[path] ?? BUILT_IN[path] ?? (inFolder && { file: join(root, path) });
    if (typeof content === 'function') return content(request, response);
    const stats = content.file && statSync(content.file, { throwIfNoEntry: false });
    if (!content || (content.file && !stats?.isFile())) return response.writeHead(404).end();
    response.writeHead(200, {
      'Content-Type': TYPES[path === '/' ? '.html' : extname(path)] ?? 'application/octet-stream',
      'Content-Length': stats ? stats.size : Buffer.byteLength(content),
      ...(isolated && ISOLATION),
      ...headers,
    });
    return stats ? createReadStream(content.file).pipe(response) : response.end(content);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    close() {
      server.closeAllConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}

/** Starts an empty module worker in a page. Like the page, the result has `evaluate`. */
export async function startWorker(page) {
  const started = page.waitForEvent('worker');
  await page.evaluate(() => {
    globalThis.worker = new Worker('/idle-worker.js', { type: 'module' });
    return new Promise((resolve, reject) =>
      Object.assign(globalThis.worker, { onmessage: () => resolve(), onerror: reject }),
    );
  });
  return started;
}
