import { WeftError } from '../base/error.js';
import type { WorkerSetting } from '../engine/host.js';
import { workerScript } from '../engine/web-host.js';
import type { Workers } from './protocol.js';

/**
 * @internal
 * `entry` is the script's place in dist/entries, and `startBundled` starts it in the one form that bundlers follow.
 */
export function webWorkersOf(setting: WorkerSetting, entry: string, startBundled: () => Worker): Workers {
  const notLoaded = `its script did not load. Say where it is with configure({ ${setting} }), or load with { worker: false }`;
  return {
    byDefault: () => typeof document !== 'undefined' && typeof Worker === 'function',

    start(onReply, onDeath) {
      if (typeof Worker !== 'function')
        throw new WeftError('unsupported', 'this host has no Worker: load with { worker: false }');
      const script = workerScript(setting, entry);
      const worker = script === undefined ? startBundled() : new Worker(script, { type: 'module' });
      worker.onmessage = ({ data }) => onReply(data);
      worker.onmessageerror = () => onDeath('a message could not be read');
      worker.onerror = (event) => {
        event.preventDefault();
        onDeath(event.message || notLoaded);
      };
      return {
        post: (message, transfer) => worker.postMessage(message, transfer),
        terminate: () => worker.terminate(),
      };
    },
  };
}

export const webWorkers: Workers = webWorkersOf(
  'workerUrl',
  'worker.js',
  () => new Worker(new URL('../entries/worker.js', import.meta.url), { type: 'module' }),
);
