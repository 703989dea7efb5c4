// The cache on disk. docs/caching.md gives the layout, which later releases must keep reading.
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { type Entry, keyOf, parseLabel, readableLabels, type Store } from '../cache/store.js';
import { blocksOf } from '../files/file.js';
import { sha256 } from '../files/hash.js';
import { openLocalFile } from './node-files.js';
import { UNFINISHED, writeLocalFile } from './node-write.js';

const ENTRY = /^[0-9a-f]{64}$/;

function defaultFolder(): string {
  const { WEFTNN_CACHE, LOCALAPPDATA, XDG_CACHE_HOME } = process.env;
  if (WEFTNN_CACHE) return join(WEFTNN_CACHE, 'downloads');
  let base = XDG_CACHE_HOME || join(homedir(), '.cache');
  if (process.platform === 'darwin') base = join(homedir(), 'Library', 'Caches');
  if (process.platform === 'win32') base = LOCALAPPDATA || join(homedir(), 'AppData', 'Local');
  return join(base, 'weftnn', 'downloads');
}

/** An entry is one file, so that one rename replaces it: the content, the label, and the label's length. */
function openEntry(path: string): Entry {
  const file = openLocalFile(path);
  try {
    const before = (end: number, length: number): Buffer => {
      if (length > end) throw new Error('the entry is damaged');
      const bytes = Buffer.alloc(length);
      file.read(end - length, bytes);
      return bytes;
    };
    const length = before(file.size, 4).readUInt32LE();
    const label = parseLabel(before(file.size - 4, length).toString());
    return { label, file: { ...file, size: file.size - 4 - length } };
  } catch (error) {
    file.close?.();
    throw error;
  }
}

export function nodeStore(name?: string): Store {
  // Found on each use, since even asking for the home folder can fail.
  const folder = (): string => resolve(name ?? defaultFolder(), 'v1');
  const pathOf = async (key: string): Promise<string> => join(folder(), await sha256(key));
  // The folder is the user's to choose, so only files with our kind of name are ever removed.
  const pathsLike = (pattern: RegExp): string[] =>
    (existsSync(folder()) ? readdirSync(folder()) : [])
      .filter((file) => pattern.test(file))
      .map((file) => join(folder(), file));
  return {
    async get(key) {
      const path = await pathOf(key);
      return existsSync(path) ? openEntry(path) : undefined;
    },

    async put({ label, file }) {
      mkdirSync(folder(), { recursive: true, mode: 0o700 });
      const text = Buffer.from(JSON.stringify(label));
      const length = Buffer.alloc(4);
      length.writeUInt32LE(text.length);
      writeLocalFile(await pathOf(keyOf(label)), (sink) => {
        for (const block of blocksOf(file)) sink(block);
        sink(Buffer.concat([text, length]));
      });
    },

    delete: async (key) => rmSync(await pathOf(key), { force: true }),

    labels: async () =>
      readableLabels(pathsLike(ENTRY), async (path) => {
        const { label, file } = openEntry(path);
        file.close?.();
        return label;
      }),

    async clear() {
      for (const path of [...pathsLike(ENTRY), ...pathsLike(UNFINISHED)]) rmSync(path, { force: true });
    },
  };
}
