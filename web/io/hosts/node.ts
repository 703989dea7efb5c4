import type { FileHost } from './file-host.js';
import { localPath, openLocalFile } from './node-files.js';
import { nodeStore } from './node-store.js';
import { writeLocalFile } from './node-write.js';

export const nodeFileHost: FileHost = {
  openLocal(location) {
    const path = localPath(location);
    return path === undefined ? undefined : openLocalFile(path);
  },

  writeLocal: writeLocalFile,

  store: nodeStore,

  resolveUrl: (url) => url,
};
