import { type Transferable, Worker } from 'node:worker_threads';
import { configuredWorkerUrl, type WorkerSetting } from '../engine/host.js';
import { nodeHost } from '../engine/node-host.js';
import type { Workers } from './protocol.js';

/** A worker must not inherit flags such as --input-type or --import, which would stop it or run user code in it. */
export const WORKER_OPTIONS = { execArgv: [] };

/** @internal `startBundled` starts the script in the one form that bundlers follow. */
export function nodeWorkersOf(setting: WorkerSetting, startBundled: () => Worker): Workers {
  return {
    byDefault: () => false,

    start(onReply, onDeath) {
      const location = configuredWorkerUrl(nodeHost, setting);
      const worker =
        location === undefined
          ? startBundled()
          : new Worker(location.startsWith('file:') ? new URL(location) : location, WORKER_OPTIONS);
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
}

export const nodeWorkers: Workers = nodeWorkersOf(
  'workerUrl',
  () => new Worker(new URL('../entries/node-worker.js', import.meta.url), WORKER_OPTIONS),
);
