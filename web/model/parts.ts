// The other files of a model: its external data, its shards, and its tokenizer.

import { WeftError } from '../base/error.js';
import { externalFiles } from '../base/options.js';
import { asUtf8, decodeText } from '../base/text.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Host } from '../engine/host.js';
import { firstBytes, type ModelFile } from '../io/files/file.js';
import { type Candidate, CHECKPOINT_FILE } from '../io/files/locate.js';
import type { RemoteFiles } from '../io/files/remote-files.js';
import { Refusal } from '../io/files/request.js';
import { openSource } from '../io/files/source.js';

export const TOKENIZER_FILE = 'tokenizer.json';
const SETTINGS_FILES = ['tokenizer_config.json', 'chat_template.jinja', 'generation_config.json'];
const EXPORT_FILES = [CHECKPOINT_FILE, 'genai_config.json'];
// An object store says 403 of a file that it lacks, and a single-page host sends its page, which has no status here.
const ABSENT = [403, 404, 410, undefined];

export function isAbsent(error: unknown): boolean {
  if (error instanceof Refusal) return ABSENT.includes(error.status);
  return error instanceof WeftError && (error.cause as { code?: string } | undefined)?.code === 'ENOENT';
}

/** The first of these places that has the file. If none has, the error is that of the first. */
async function openFirst(places: string[], open: (place: string) => Promise<ModelFile>): Promise<ModelFile> {
  let refusal: Refusal | undefined;
  for (const place of places) {
    try {
      return await open(place);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

function textOf(file: ModelFile): string {
  return decodeText(asUtf8(firstBytes(file, file.size), 'invalid-model'));
}

/** Opens files by their locations, which are relative to the model's own. */
export class Parts {
  readonly #host: Host;
  readonly #options: LoadOptions;
  readonly #remote: RemoteFiles;
  readonly #model: ModelFile;

  constructor(host: Host, options: LoadOptions, remote: RemoteFiles, model: ModelFile) {
    this.#host = host;
    this.#options = options;
    this.#remote = remote;
    this.#model = model;
  }

  #open(source: ModelSource): Promise<ModelFile> {
    return openSource(this.#host, source, this.#options, (url) => this.#remote.openPart(url, this.#model));
  }

  #openGiven(location: string): Promise<ModelFile> | undefined {
    const plain = (name: string): string => name.replace(/^(\.\/)+/, '');
    const given = externalFiles(this.#options).find(([name]) => plain(name) === plain(location))?.[1];
    return given === undefined || given === null ? undefined : this.#open(given);
  }

  async open(location: string): Promise<ModelFile> {
    const given = this.#openGiven(location);
    if (given) return given;
    const advice = `the model keeps weights in "${location}": give that file in the option externalData`;
    if (!this.#model.siblings) throw new WeftError('io', advice);
    try {
      return await openFirst(this.#model.siblings(location), (place) => this.#open(place));
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      if (!(error instanceof WeftError && error.code === 'io')) throw error;
      throw new WeftError('io', `${error.message}; ${advice} if it is not beside the model`, { cause: error.cause });
    }
  }

  async openIfPresent(location: string): Promise<ModelFile | undefined> {
    const given = this.#openGiven(location);
    if (given) return given;
    try {
      const places = this.#model.siblings?.(location).filter((place) => !this.#remote.isKnownAbsent(place)) ?? [];
      return places.length === 0 ? undefined : await openFirst(places, (place) => this.#open(place));
    } catch (error) {
      if (isAbsent(error)) return undefined;
      throw error;
    }
  }

  async #readIfPresent(location: string): Promise<string | undefined> {
    const file = await this.openIfPresent(location);
    try {
      return file && textOf(file);
    } finally {
      file?.close?.();
    }
  }

  /** The tokenizer and the settings that are published with a model, by their files' names. None without a tokenizer. */
  async companions({ name, folder }: Candidate): Promise<Map<string, string>> {
    const isCheckpoint = name === CHECKPOINT_FILE;
    // transformers.js keeps its models in a folder beside these files.
    for (const prefix of folder === 'onnx' ? ['', '../'] : ['']) {
      const tokenizer = await this.#readIfPresent(prefix + TOKENIZER_FILE);
      if (tokenizer === undefined) continue;
      const texts = new Map([[TOKENIZER_FILE, tokenizer]]);
      if (isCheckpoint) texts.set(CHECKPOINT_FILE, textOf(this.#model));
      for (const other of isCheckpoint ? SETTINGS_FILES : [...SETTINGS_FILES, ...EXPORT_FILES]) {
        const text = await this.#readIfPresent(prefix + other);
        if (text !== undefined) texts.set(other, text);
      }
      return texts;
    }
    return new Map();
  }
}
