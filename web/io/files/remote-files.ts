import type { LoadOptions } from '../../base/types.js';
import type { LoadCache } from '../cache/load-cache.js';
import { seemsChanged } from './check.js';
import type { RemoteFile } from './download.js';
import { download } from './download.js';
import { haveSameBytes, type ModelFile } from './file.js';

/** The files that one reading of a model takes from servers, through the cache if there is one. */
export class RemoteFiles {
  readonly #options: LoadOptions;
  readonly #cache: LoadCache | undefined;
  readonly #opened: (RemoteFile & { url: string })[] = [];

  constructor(options: LoadOptions, cache?: LoadCache) {
    this.#options = options;
    this.#cache = cache;
    cache?.begin();
  }

  openModel(url: string): Promise<ModelFile> {
    return this.#open(url, this.#cache?.openModel(url, this.#options));
  }

  openPart(url: string, model: ModelFile): Promise<ModelFile> {
    return this.#open(url, this.#cache?.openPart(url, model, this.#options));
  }

  async #open(url: string, throughCache?: Promise<RemoteFile>): Promise<ModelFile> {
    const remote = await (throughCache ?? download(url, this.#options));
    this.#opened.push({ ...remote, url });
    return remote.file;
  }

  /** The URL of a file that was replaced before the last download ended, and so may not belong with the later ones. */
  async findReplaced(): Promise<string | undefined> {
    const lastDownload = this.#opened.findLastIndex(({ fromCache }) => !fromCache);
    const earlier = this.#opened.slice(0, Math.max(lastDownload, 0));
    const suspect = await Promise.all(earlier.map(({ url, version }) => seemsChanged(url, version, this.#options)));
    for (const { url, file } of earlier.filter((_, index) => suspect[index])) {
      // Mirrors give one file many validators and targets, so only its bytes can tell.
      const now = await download(url, { ...this.#options, onProgress: undefined });
      if (!haveSameBytes(file, now.file)) return url;
    }
    return undefined;
  }
}
