// Serves the browser examples. They are static files: any host that lays them out as `mounts` does can serve them.
import { createReadStream, readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join, sep } from 'node:path';
import { parseArgs } from 'node:util';
import { main, root, say } from '../process.mjs';
import { ensureMiniLm } from '../setup/hub.mjs';
import { ensurePackages } from '../setup/npm-packages.mjs';
import { ensureDigits } from './digits.mjs';
import { ensureClassifier } from './resnet.mjs';

const USAGE = 'usage: npm run examples -- [--port N]';

const TYPES = {
  '.css': 'text/css',
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.json': 'application/json',
  '.mjs': 'text/javascript',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

const HEADERS = {
  // These two allow threads.
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
  'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'",
  'Cache-Control': 'no-cache',
};

/** @returns {Promise<Record<string, string | undefined>>} folders, by URL path */
async function mounts() {
  // One example's failed download leaves the others working.
  const optional = (folder) => folder.catch((error) => say(`${error.message}; one example will not work`));
  const viz = ensurePackages('viz', { '@viz-js/viz': '3.31.0' });
  return {
    '/playground/viz/': await optional(viz.then((dir) => join(dir, 'node_modules/@viz-js/viz/dist'))),
    '/': join(root, 'examples'),
    '/weftnn/': join(root, 'dist'),
    '/tokenizers/': join(root, 'node_modules/@huggingface/tokenizers/dist'),
    '/gpu/onnxruntime/': join(root, 'node_modules/onnxruntime-web/dist'),
    '/models/minilm/': await optional(ensureMiniLm('minilm-int8', 'model_quantized.onnx')),
    '/models/resnet/': await optional(ensureClassifier()),
    '/digits/data/': await optional(ensureDigits()),
  };
}

/**
 * @param {number} port 0 for any that is free
 * @param {(request: import('node:http').IncomingMessage, response: import('node:http').ServerResponse) => unknown} [intercept]
 * takes a request over by returning something true
 * @returns {Promise<{ url: string, answer: import('node:http').RequestListener, close: () => Promise<unknown> }>}
 */
export async function serveExamples(port, intercept) {
  const files = new Map();
  for (const [prefix, dir] of Object.entries(await mounts())) {
    for (const name of dir ? readdirSync(dir, { recursive: true }) : []) {
      files.set(prefix + name.replaceAll(sep, '/').replace(/index\.html$/, ''), join(dir, name));
    }
  }
  const answer = (request, response) => {
    const path = request.url.split('?')[0].replace(/index\.html$/, '');
    if (files.has(`${path}/`)) return response.writeHead(302, { Location: `${path}/` }).end();
    const file = files.get(path);
    const stats = file && statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return response.writeHead(404).end();
    const headers = { ...HEADERS, ETag: `"${stats.size}-${stats.mtimeMs}"` };
    if (request.headers['if-none-match'] === headers.ETag) return response.writeHead(304, headers).end();
    const type = TYPES[extname(file)] ?? 'application/octet-stream';
    response.writeHead(200, { ...headers, 'Content-Type': type, 'Content-Length': stats.size });
    return request.method === 'HEAD' ? response.end() : createReadStream(file).pipe(response);
  };
  const server = createServer((request, response) => intercept?.(request, response) || answer(request, response));
  await new Promise((resolve, reject) => server.once('error', reject).listen(port, '127.0.0.1', resolve));
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    answer,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

await main(import.meta.url, async (args) => {
  // A fixed port, because the browser keeps notes and models for each origin.
  const options = { port: { type: 'string', default: '8417' }, help: { type: 'boolean' } };
  const { values } = parseArgs({ args, options });
  if (values.help) return console.log(USAGE);
  const { url } = await serveExamples(Number(values.port)).catch((error) => {
    throw error.code === 'EADDRINUSE' ? new Error(`port ${values.port} is in use\n${USAGE}`) : error;
  });
  console.log(`The examples are at ${url} (Ctrl+C stops the server)`);
});
