import { wrapError } from '../../base/error.js';
import { decodeText } from '../../base/text.js';
import type { LoadOptions } from '../../base/types.js';
import type { FileHost } from '../hosts/file-host.js';
import { firstBytes, type ModelFile } from './file.js';
import { checkHash, trustedHashes } from './hash.js';
import {
  discard,
  isOutage,
  LONGEST_TIMER_MS,
  Outage,
  Refusal,
  request,
  retryAfterMs,
  stallLimit,
  watch,
} from './request.js';
import { pauseBeforeRetry, retryLimit } from './retry.js';
import { Spool } from './spool.js';
import { isHttp, shownUrl, siblingsOf } from './urls.js';
import { canResume, continues, type Version, versionOf } from './version.js';

// An attempt that adds this much for good is not counted, so a large file survives a link that drops now and then.
const HEADWAY = 2 ** 22;
const WEB_PAGE = /^\s*<(!doctype html|!--|(html|head|body|meta|title|script)[\s>])/i;

export interface Download {
  /** Whoever asked for it must close it. */
  file: ModelFile;
  version: Version;
}

interface Handover {
  /** An answer to a request for the file that was already made. */
  first?: Response;
  /** Gets what has arrived of the file each time that a response breaks off. */
  onCut?(start: Download): void;
}

/** One file's bytes so far, over as many responses as it takes. */
class Transfer {
  readonly #host: FileHost;
  readonly #url: string;
  readonly #options: LoadOptions;
  readonly #limitMs: number;
  readonly #onCut: Handover['onCut'];
  #body = new Spool();
  #version: Version = {};
  #rangesWork = true;
  #retryAfterMs = 0;

  constructor(host: FileHost, url: string, options: LoadOptions, limitMs: number, onCut?: Handover['onCut']) {
    this.#host = host;
    this.#onCut = onCut;
    this.#url = url;
    this.#options = options;
    this.#limitMs = limitMs;
  }

  get #loaded(): number {
    return this.#body.size;
  }

  /** Where the next request may start. */
  get #offset(): number {
    const { length = 0 } = this.#version;
    return this.#rangesWork && canResume(this.#version) && this.#loaded < length ? this.#loaded : 0;
  }

  async #append(response: Response): Promise<void> {
    const { signal, onProgress } = this.#options;
    const { length = 0 } = this.#version;
    const reader = response.body?.getReader();
    if (!reader) return;
    try {
      for (;;) {
        const { value } = await watch(reader.read(), this.#limitMs, signal);
        if (!value) return;
        this.#body.append(value);
        // More bytes than were declared means an encoding that we were not shown.
        onProgress?.({ url: this.#url, loaded: this.#loaded, total: length >= this.#loaded ? length : undefined });
      }
    } catch (error) {
      if (error instanceof Outage) this.#onCut?.({ file: this.#body.file(), version: this.#version });
      throw error;
    } finally {
      reader.cancel().catch(() => {});
    }
  }

  /** Reads a response that starts at the file's first byte. */
  async receive(response: Response): Promise<Download> {
    if (!response.ok) {
      discard(response);
      this.#retryAfterMs = retryAfterMs(response);
      const message = `HTTP ${response.status} ${response.statusText}`.trim();
      throw isOutage(response.status) ? new Outage(message) : new Refusal(message, response.status);
    }
    this.#body.close();
    this.#body = new Spool(this.#host.shelf);
    this.#version = versionOf(response, this.#url);
    await this.#append(response);
    return this.#finish();
  }

  #finish(): Download {
    const file = this.#body.file();
    // The content decides, because some servers call every file text/html.
    if (WEB_PAGE.test(decodeText(firstBytes(file, 256)))) {
      throw new Refusal('the server sent an HTML page, as many do for a missing file: check the URL');
    }
    if (this.#version.length !== file.size) {
      this.#options.onProgress?.({ url: this.#url, loaded: file.size, total: file.size });
    }
    return { file: { ...file, siblings: siblingsOf(this.#url, this.#version.target) }, version: this.#version };
  }

  #get(headers: Record<string, string>): Promise<Response> {
    // The browser's own cache may not answer without asking the server. Beside ours, it would only hold a second copy.
    const cache = this.#options.cache ? 'no-store' : 'no-cache';
    return request(this.#url, { headers, cache }, this.#limitMs, this.#options);
  }

  /** Undefined if the server cannot send the rest. */
  async #resume(offset: number): Promise<Download | undefined> {
    try {
      // If-Range would need a preflight across origins, so the answer's validator is checked instead.
      const response = await this.#get({ Range: `bytes=${offset}-` });
      if (response.status !== 206 && response.status !== 416) return this.receive(response);
      if (response.status === 206 && continues(response, this.#url, this.#version, offset)) {
        await this.#append(response);
        if (this.#loaded === this.#version.length) return this.#finish();
      }
      discard(response);
      this.#rangesWork = false;
    } catch (error) {
      // A range of a body whose encoding is hidden cannot be decoded, which looks like a failure of the network.
      // Asking for the whole file tells them apart, and loses nothing if that fails too.
      if (!(error instanceof Outage && error.cause && this.#loaded === offset)) throw error;
    }
    return undefined;
  }

  async #attempt(): Promise<Download> {
    const resumed = this.#offset > 0 ? await this.#resume(this.#offset) : undefined;
    return resumed ?? this.receive(await this.#get({}));
  }

  /** `first` is an answer to a request already made. */
  async run(retries: number, first?: Response): Promise<Download> {
    let furthest = 0;
    for (let attempts = 1, failures = 0; ; attempts++) {
      try {
        return await (first && attempts === 1 ? this.receive(first) : this.#attempt());
      } catch (error) {
        if (!(error instanceof Outage)) throw error;
        if (this.#offset >= furthest + HEADWAY) failures = 0;
        furthest = Math.max(furthest, this.#offset);
        if (failures === retries) {
          throw attempts === 1 ? error : new Outage(`${error.message} (tried ${attempts} times)`, error.cause);
        }
      }
      await pauseBeforeRetry(failures++, this.#retryAfterMs, this.#options.signal);
      this.#retryAfterMs = 0;
    }
  }

  /** Waits for `run` or `receive`, checks the option `sha256`, and says what failed. */
  async checked(transfer: Promise<Download>): Promise<Download> {
    const name = shownUrl(this.#url) || 'the response';
    try {
      const result = await transfer;
      checkHash(this.#host, result.file, name, trustedHashes(this.#options));
      return result;
    } catch (error) {
      this.#body.close();
      this.#options.signal?.throwIfAborted();
      const action = `cannot download ${name}`;
      if (error instanceof Outage) throw new Outage(`${action}: ${error.message}`, error.cause);
      throw error instanceof Refusal
        ? new Refusal(`${action}: ${error.message}`, error.status)
        : wrapError('io', action, error);
    }
  }
}

/** Fetches a URL, tries again after an outage, and checks the option `sha256`. */
export function download(
  host: FileHost,
  url: string,
  options: LoadOptions,
  { first, onCut }: Handover = {},
): Promise<Download> {
  const retries = retryLimit(options);
  const transfer = new Transfer(host, url, options, stallLimit(options), onCut);
  return transfer.checked(transfer.run(isHttp(url) ? retries : 0, first));
}

/** Reads a response that the caller fetched. Its request is unknown, so it cannot be made again. */
export function readResponse(host: FileHost, response: Response, options: LoadOptions): Promise<Download> {
  const transfer = new Transfer(host, response.url, options, LONGEST_TIMER_MS);
  return transfer.checked(transfer.receive(response));
}
