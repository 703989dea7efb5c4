import { parseUrl } from '../files/urls.js';
import type { FileHost } from './file-host.js';
import { webStore } from './web-store.js';

export const webFileHost: FileHost = {
  store: webStore,

  resolveUrl: (url) => parseUrl(url, globalThis.document?.baseURI ?? globalThis.location?.href).href,
};
