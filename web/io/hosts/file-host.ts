import type { Store } from '../cache/store.js';
import type { ModelFile, Sink } from '../files/file.js';

/** How Node or the web finds, reads and keeps files. */
export interface FileHost {
  /** Opens a path or a file: URL. Undefined for any other URL. */
  openLocal?(location: string): ModelFile | undefined;
  /** Writes a file atomically. `fill` hands its bytes to the sink. */
  writeLocal?(location: string, fill: (sink: Sink) => void): void;
  resolveUrl(url: string): string;
  /** The cache of this name, or the default one. Undefined where nothing can be stored. */
  store(name?: string): Store | undefined;
}
