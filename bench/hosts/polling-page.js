// Runs in a page: carries out the orders of polling-host.js.
import { pack, unpack } from '../../tests/hosts/wire.js';

const workers = new Map();

const nextMessage = (worker) =>
  new Promise((resolve) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => resolve(pack({ error: message ?? 'its worker failed' }));
  });

const ACTIONS = {
  start(id) {
    workers.set(id, new Worker('/bench/hosts/polling-worker.js', { type: 'module' }));
    return nextMessage(workers.get(id));
  },
  call(id, request) {
    workers.get(id).postMessage(request);
    return nextMessage(workers.get(id));
  },
  end(id) {
    workers.get(id).terminate();
    workers.delete(id);
  },
};

let body = navigator.userAgent;
for (;;) {
  const response = await fetch('/poll', { method: 'POST', body });
  const { action, worker, request } = unpack(await response.text());
  body = await ACTIONS[action](worker, request);
}
