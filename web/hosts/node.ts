import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { type Host, wasmLocation } from './host.js';
import { localPath, openLocalFile } from './node-files.js';
import { nodeStore } from './node-store.js';
import { writeLocalFile } from './node-write.js';

export const nodeHost: Host = {
  canUseThreads: () => typeof SharedArrayBuffer === 'function',

  cores: availableParallelism,

  async importScript(threads) {
    return (await (threads ? import('../engine/node-threads.js') : import('../engine/node.js'))).default;
  },

  async compile(binary) {
    const location = wasmLocation(binary);
    const path = localPath(location);
    return WebAssembly.compile(path === undefined ? await (await fetch(location)).arrayBuffer() : readFileSync(path));
  },

  nextTask: () => new Promise((resolve) => setImmediate(resolve)),

  openLocal(location) {
    const path = localPath(location);
    return path === undefined ? undefined : openLocalFile(path);
  },

  writeLocal: writeLocalFile,

  store: nodeStore,

  resolveUrl: (url) => url,
};
