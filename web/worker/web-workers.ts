import { WeftError } from '../base/error.js';
import { webHost } from '../engine/web-host.js';
import type { Workers } from './protocol.js';

const NOT_LOADED =
  'its script did not load. Say where it is with configure({ workerUrl }), or load with { worker: false }';

export const webWorkers: Workers = {
  byDefault: () => typeof document !== 'undefined' && typeof Worker === 'function',

  start(onReply, onDeath) {
    if (typeof Worker !== 'function')
      throw new WeftError('unsupported', 'this host has no Worker: load with { worker: false }');
    const script = webHost.workerScript?.();
    // Bundlers only follow this literal form.
    const worker =
      script === undefined
        ? new Worker(new URL('../entries/worker.js', import.meta.url), { type: 'module' })
        : new Worker(script, { type: 'module' });
    worker.onmessage = ({ data }) => onReply(data);
    worker.onmessageerror = () => onDeath('a message could not be read');
    worker.onerror = (event) => {
      event.preventDefault();
      onDeath(event.message || NOT_LOADED);
    };
    return {
      post: (message, transfer) => worker.postMessage(message, transfer),
      terminate: () => worker.terminate(),
    };
  },
};
