import { type Transferable, Worker } from 'node:worker_threads';
import { configuredWorkerUrl } from '../engine/host.js';
import { nodeHost } from '../engine/node-host.js';
import type { Workers } from './protocol.js';

export const nodeWorkers: Workers = {
  byDefault: () => false,

  start(onReply, onDeath) {
    const location = configuredWorkerUrl(nodeHost);
    // It must not inherit flags such as --input-type or --import, which would stop it or run user code in it.
    const worker =
      location === undefined
        ? new Worker(new URL('../entries/node-worker.js', import.meta.url), { execArgv: [] })
        : new Worker(location.startsWith('file:') ? new URL(location) : location, { execArgv: [] });
    worker.on('message', onReply);
    worker.on('error', (error) => onDeath(error?.message));
    worker.on('messageerror', (error) => onDeath(error.message));
    worker.on('exit', (code) => onDeath(`it exited with code ${code}`));
    return {
      post: (message, transfer) => worker.postMessage(message, transfer as Transferable[]),
      keepAlive: (busy) => (busy ? worker.ref() : worker.unref()),
      terminate: () => worker.terminate(),
    };
  },
};
