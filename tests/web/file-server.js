// A file server on the loopback address that misbehaves on request, and models whose output tells them apart.
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { graph, model, node } from '../support/onnx.js';

const LENGTH = 20_000;
const weights = (value) => ({ dtype: 'float32', shape: [LENGTH], data: new Float32Array(LENGTH).fill(value) });

function meanOfWeights(value) {
  return graph({
    nodes: [node('ReduceMean', ['w'], ['y'], { keepdims: 0 })],
    outputs: ['y'],
    initializers: { w: weights(value) },
  });
}

/** Its output `y` is `value`. Every such model has the same size, and a blend of two gives neither's answer. */
export const modelOf = (value) => Buffer.from(model({ graph: meanOfWeights(value) }));

export const dataOf = (value) => Buffer.from(weights(value).data.buffer);

/** Its output is the value that `location` was made of. */
export function modelWithData(location, name = 'first') {
  const initializer = [
    { name: 'w', dataType: 1, dims: [LENGTH], dataLocation: 1, externalData: [{ key: 'location', value: location }] },
  ];
  return Buffer.from(model({ graph: { ...meanOfWeights(0), name, initializer } }));
}

/** Its output is the mean of the values that its two files were made of. */
export function modelWithTwoFiles(first, second, secondLength = LENGTH) {
  const initializer = [first, second].map((location, i) => ({
    name: `w${i}`,
    dataType: 1,
    dims: [i === 0 ? LENGTH : secondLength],
    dataLocation: 1,
    externalData: [{ key: 'location', value: location }],
  }));
  const nodes = [node('Mean', ['w0', 'w1'], ['w']), node('ReduceMean', ['w'], ['y'], { keepdims: 0 })];
  return Buffer.from(model({ graph: { ...graph({ nodes, outputs: ['y'] }), initializer } }));
}

/** Its output is `factor` times the value that `location` was made of, so it shows which graph met which data. */
export function modelScaling(factor, location) {
  const main = graph({
    nodes: [node('ReduceMean', ['w'], ['mean'], { keepdims: 0 }), node('Mul', ['mean', 'factor'], ['y'])],
    outputs: ['y'],
    initializers: { factor: { dtype: 'float32', shape: [], data: Float32Array.of(factor) } },
  });
  const externalData = [{ key: 'location', value: location }];
  main.initializer.push({ name: 'w', dataType: 1, dims: [LENGTH], dataLocation: 1, externalData });
  return Buffer.from(model({ graph: main }));
}

const digest = (body) => createHash('sha256').update(body).digest();

const VALIDATORS = {
  etag: (body) => ({ ETag: `"${digest(body).toString('hex')}"` }),
  weak: (body) => ({ ETag: `W/"${digest(body).toString('hex')}"` }),
  date: (body) => ({ 'Last-Modified': new Date(1e12 + digest(body).readUInt16LE() * 1000).toUTCString() }),
  'fresh date': () => ({ 'Last-Modified': new Date(Date.now() + 60_000).toUTCString() }),
  // As nginx gives for files of one size that were copied at one time.
  equal: () => ({ ETag: '"5f00-138a0"', 'Last-Modified': new Date(1e12).toUTCString() }),
  none: () => ({}),
};

/**
 * Serves `files`, to any origin but without preflights, and exposing no header. Each request takes the next of `faults`:
 * a status, 'cut' or 'stall' halfway, 'end' halfway with no length given, `{ flip: offset }` of a byte, 'silent',
 * 'drop', 'whole' to ignore a range, or a function that returns one of these.
 * `down` drops every connection. `log` has each request's method, path, headers, range, status and bytes sent.
 * `redirects` has, by path, a location or a function that gives one, and a redirect takes no fault. `allowsHeaders`
 * answers preflights. `admits(request)` decides between a file and a 403; with it, a file is found whatever the query.
 * `varies` names a request header, whose value is put before the path to find the file. `exposes` shows headers to pages.
 */
export async function serveFiles(files, settings = {}) {
  const state = { files, validator: 'etag', gzip: false, faults: [], down: false, log: [], redirects: {}, ...settings };
  const server = createServer((request, response) => {
    const { method, headers: asked } = request;
    const path = state.admits ? request.url.split('?')[0] : request.url;
    const entry = { method, path, headers: asked, range: asked.range, sent: 0 };
    state.log.push(entry);
    if (state.down) return request.socket.destroy();
    const headers = { 'Access-Control-Allow-Origin': '*', 'Cache-Control': 'max-age=3600', Connection: 'close' };
    const answer = (status) => {
      entry.status = status;
      return response.writeHead(status, status < 400 ? headers : { ...headers, 'Cache-Control': 'no-store' });
    };
    if (method === 'OPTIONS' && state.allowsHeaders) {
      headers['Access-Control-Allow-Headers'] = asked['access-control-request-headers'] ?? '';
      return answer(204).end();
    }
    if (method === 'OPTIONS' || (method === 'HEAD' && state.refusesHead)) return answer(405).end();
    if (state.admits && !state.admits(request)) return answer(403).end();
    const redirect = state.redirects[path];
    if (redirect) {
      const location = typeof redirect === 'function' ? redirect() : redirect;
      Object.assign(headers, { Location: location, 'Cache-Control': 'no-store' });
      return answer(302).end();
    }
    let fault = state.faults.shift();
    if (typeof fault === 'function') fault = fault();
    if (fault === 'silent') return;
    if (fault === 'drop') return request.socket.destroy();
    if (typeof fault === 'number') return answer(fault).end();
    const file = files[(asked[state.varies?.toLowerCase()] ?? '') + path];
    if (!file) return answer(404).end();

    if (state.varies) headers.Vary = `Accept-Encoding, ${state.varies}`;
    if (state.exposes) headers['Access-Control-Expose-Headers'] = state.exposes;
    Object.assign(headers, VALIDATORS[state.validator](file), state.gzip && { 'Content-Encoding': 'gzip' });
    if (headers.ETag && asked['if-none-match'] === headers.ETag) return answer(304).end();
    const whole = state.gzip ? gzipSync(file) : Buffer.from(file);
    const start = fault === 'whole' ? 0 : Number(/^bytes=(\d+)-$/.exec(asked.range)?.[1] ?? 0);
    if (start >= whole.length) return answer(416).end();
    if (start > 0) headers['Content-Range'] = `bytes ${start}-${whole.length - 1}/${whole.length}`;
    const body = whole.subarray(start);
    if (fault?.flip !== undefined) body[fault.flip] ^= 0x41;
    if (fault !== 'end') headers['Content-Length'] = body.length;
    answer(start > 0 ? 206 : 200);
    if (method === 'HEAD') return response.end();
    const isPartial = ['cut', 'stall', 'end'].includes(fault);
    entry.sent = isPartial ? body.length >> 1 : body.length;
    if (!isPartial || fault === 'end') return response.end(body.subarray(0, entry.sent));
    // The pause lets the client take what was sent, which an error on its stream would drop.
    return response.write(
      body.subarray(0, entry.sent),
      () => fault === 'cut' && setTimeout(() => response.destroy(), 50),
    );
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return Object.assign(state, {
    url: `http://127.0.0.1:${server.address().port}`,
    /** The bytes sent since the last call. */
    sent: () => state.log.splice(0).reduce((sum, { sent }) => sum + sent, 0),
    close() {
      server.closeAllConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  });
}
