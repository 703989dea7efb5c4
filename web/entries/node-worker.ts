// The script of the engine's worker in Node.
import { type MessagePort, parentPort } from 'node:worker_threads';
import { nodeHost } from '../engine/node-host.js';
import { serve } from '../worker/serve.js';

const port = parentPort as MessagePort;
// Each run here comes as a message, so none needs to give way to events.
const listen = serve({ ...nodeHost, turnHasLasted: undefined }, (reply, transfer) => port.postMessage(reply, transfer));
port.on('message', listen);
