import { blobShelf } from '../files/blob.js';
import { parseUrl } from '../files/urls.js';
import type { FileHost } from './file-host.js';
import { sha256 } from './sha256.js';
import { webStore } from './web-store.js';

export const webFileHost: FileHost = {
  store: webStore,

  shelf: blobShelf,

  hasher: () => sha256.create(),

  resolveUrl: (url) => parseUrl(url, globalThis.document?.baseURI ?? globalThis.location?.href).href,
};
