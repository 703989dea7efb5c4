import type { FileHost } from './file-host.js';
import { listFolder, localPath, openLocalFile } from './node-files.js';
import { nodeStore } from './node-store.js';
import { makeLocalFolder, newSha256, temporaryShelf, writeLocalFile } from './node-write.js';

export const nodeFileHost: FileHost = {
  openLocal(location) {
    const path = localPath(location);
    return path === undefined ? undefined : openLocalFile(path);
  },

  listLocal(location) {
    const path = localPath(location);
    const names = path === undefined ? undefined : listFolder(path);
    return names && { path: path as string, names };
  },

  writeLocal: writeLocalFile,

  makeLocalFolder,

  shelf: temporaryShelf,

  hasher: newSha256,

  hub: () => ({ endpoint: process.env.HF_ENDPOINT || undefined, token: process.env.HF_TOKEN }),

  store: nodeStore,

  resolveUrl: (url) => url,
};
