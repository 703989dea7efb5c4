// Small models and checks that the API tests share.
import { createServer } from 'node:http';
import { memory, WeftError } from 'weftnn';
import { model, node, tensorOf } from '../support/onnx.js';

export { withModel } from '../passes/expressions.js';

export const floats = (...shape) => ({ dtype: 'float32', shape });

/** y = relu(x w + b), for x of [batch, 2]. */
export const affine = model({
  nodes: [
    node('MatMul', ['x', 'w'], 'product', {}, { name: 'multiply' }),
    node('Add', ['product', 'b'], 'sum', {}, { name: 'add' }),
    node('Relu', 'sum', 'y', {}, { name: 'rectify' }),
  ],
  inputs: { x: floats('batch', 2) },
  outputs: { y: floats('batch', 3) },
  initializers: { w: tensorOf([1, 2, 3, 4, 5, 6], [2, 3]), b: tensorOf([1, -20, 0]) },
  metadata: { author: 'Zoë' },
});
export const affineFeeds = { x: tensorOf([1, 2], [1, 2]) };
export const affineResults = { y: tensorOf([10, 0, 15], [1, 3]) };

/** Returns its input, of the given type. */
export const echo = (type) => model({ nodes: [node('Identity', 'x', 'y')], inputs: { x: type }, outputs: { y: type } });

/** The WeftError with which a promise rejects, or which a function throws. */
export async function failure(action) {
  const outcome = await (async () => (typeof action === 'function' ? action() : action))().then(
    () => 'it succeeded',
    (error) => error,
  );
  expect(outcome).toBeInstanceOf(WeftError);
  return outcome;
}

export async function expectFailure(action, code, message) {
  const error = await failure(action);
  expect(`${error.code}: ${error.message}`).toMatch(message);
  expect(error.code).toBe(code);
  return error;
}

export const liveBytes = async () => (await memory()).liveBytes;

/** How far the live bytes rise during `action`. */
export async function peakOf(action) {
  const before = (await memory({ resetPeak: true })).liveBytes;
  await action();
  return (await memory()).peakBytes - before;
}

/** A loopback server. A route is a body, or a handler. `requests` lists the paths asked for. */
export async function serve(routes) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    const route = routes[request.url];
    if (typeof route === 'function') route(response);
    else response.writeHead(route ? 200 : 404, { 'content-length': route?.length ?? 0 }).end(route);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return {
    requests,
    url: (path) => `http://127.0.0.1:${server.address().port}${path}`,
    close() {
      server.closeAllConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}
