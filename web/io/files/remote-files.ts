import type { LoadOptions } from '../../base/types.js';
import type { LoadCache } from '../cache/load-cache.js';
import type { FileHost } from '../hosts/file-host.js';
import { check } from './check.js';
import { type Download, download } from './download.js';
import { haveSameBytes, type ModelFile } from './file.js';
import { discard, Outage, Refusal } from './request.js';
import { hasValidator } from './version.js';

// How a server turns down a signature or a token that has run out, or was good only once.
const EXPIRED = [401, 403, 410];

interface RemoteFile extends Download {
  url: string;
}

/** The files that one reading of a model takes from servers, through the cache if there is one. */
export class RemoteFiles {
  readonly #host: FileHost;
  readonly #options: LoadOptions;
  readonly #cache: LoadCache | undefined;
  readonly #opened: RemoteFile[] = [];

  constructor(host: FileHost, options: LoadOptions, cache?: LoadCache) {
    this.#host = host;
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

  async #open(url: string, throughCache?: Promise<Download>): Promise<ModelFile> {
    const remote = await (throughCache ?? download(this.#host, url, this.#options));
    this.#opened.push({ ...remote, url });
    // It stays open after it has been read, to be compared with the server's.
    return { ...remote.file, close: undefined };
  }

  isKnownAbsent(url: string): boolean {
    return this.#cache?.isKnownAbsent(url) ?? false;
  }

  /** Hands over the files that no cache holds, which the caller must then close. */
  takeDownloads(): ModelFile[] {
    return this.#cache ? [] : this.#opened.splice(0).map(({ file }) => file);
  }

  /** Whether the server's validators prove that it still has this file. */
  async #isConfirmed({ url, version }: RemoteFile): Promise<boolean> {
    if (!hasValidator(version)) return false;
    try {
      const { verdict, response } = await check(url, version, this.#options);
      discard(response);
      return verdict === 'same';
    } catch (error) {
      if (error instanceof Outage) return false;
      throw error;
    }
  }

  async #hasOtherBytes({ url, file }: RemoteFile): Promise<boolean> {
    try {
      const now = await download(this.#host, url, { ...this.#options, onProgress: undefined, sha256: undefined });
      try {
        return !haveSameBytes(file, now.file);
      } finally {
        now.file.close?.();
      }
    } catch (error) {
      // Such a URL can never be asked twice, so to fail would rule it out for every model with external data.
      if (error instanceof Refusal && EXPIRED.some((status) => status === error.status)) return false;
      throw error;
    }
  }

  /** The URL of a file that was replaced before the last one was opened, and so may not belong with the later ones. */
  async findReplaced(): Promise<string | undefined> {
    if (this.#cache?.isStoredVersion()) return undefined;
    const earlier = this.#opened.slice(0, -1);
    const confirmed = await Promise.all(earlier.map((remote) => this.#isConfirmed(remote)));
    // Other validators prove no change either, since mirrors give one file many.
    for (const remote of earlier.filter((_, index) => !confirmed[index])) {
      if (await this.#hasOtherBytes(remote)) return remote.url;
    }
    return undefined;
  }
}
