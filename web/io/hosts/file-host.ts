import type { Store } from '../cache/store.js';
import type { ModelFile, Sink } from '../files/file.js';
import type { Hashing } from '../files/hash.js';
import type { Shelf } from '../files/spool.js';

/** How Node or the web finds, reads and keeps files. */
export interface FileHost extends Hashing {
  /** Opens a path or a file: URL. Undefined for any other URL. */
  openLocal?(location: string): ModelFile | undefined;
  /** Writes a file atomically. `fill` hands its bytes to the sink. */
  writeLocal?(location: string, fill: (sink: Sink) => void): void;
  /** With its parents, unless it exists. */
  makeLocalFolder?(location: string): void;
  /** The files in a folder and in its folder `onnx`. Undefined for anything but a path or a file: URL of a folder. */
  listLocal?(location: string): { path: string; names: string[] } | undefined;
  /** A place for a large download. Undefined where it must stay in memory. */
  shelf(): Shelf | undefined;
  /** Where the Hugging Face hub is and how to sign in to it, if the user's environment says so. */
  hub?(): { endpoint?: string; token?: string };
  resolveUrl(url: string): string;
  /** The cache of this name, or the default one. Undefined where nothing can be stored. */
  store(name?: string): Store | undefined;
}
