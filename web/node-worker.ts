// The script of the engine's worker in Node.
import { type MessagePort, parentPort } from 'node:worker_threads';
import { nodeHost } from './hosts/node.js';
import { serve } from './worker/serve.js';

const port = parentPort as MessagePort;
const listen = serve(nodeHost, (reply, transfer) => port.postMessage(reply, transfer));
port.on('message', listen);
