import { type MessagePort, parentPort } from 'node:worker_threads';
import { nodeHost } from '../engine/node-host.js';
import { type Handlers, serve } from './serve.js';

/** Makes this worker answer calls. */
export function serveOnNode(more?: Handlers): void {
  const port = parentPort as MessagePort;
  // Each run here comes as a message, so none needs to give way to events.
  const host = { ...nodeHost, turnHasLasted: undefined };
  port.on(
    'message',
    serve(host, (reply, transfer) => port.postMessage(reply, transfer), more),
  );
}
