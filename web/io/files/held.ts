import type { ModelFile } from './file.js';

/** The open files of a model whose weights were left in them. Its stages share them, and the last one closes them. */
export class HeldFiles {
  readonly #files: ModelFile[] = [];
  readonly #users = new Set<unknown>();

  add(...files: ModelFile[]): void {
    this.#files.push(...files);
  }

  retain(user: unknown): void {
    this.#users.add(user);
  }

  /** May be called twice. */
  release(user: unknown): void {
    this.#users.delete(user);
    this.closeIfUnused();
  }

  closeIfUnused(): void {
    if (this.#users.size === 0) for (const file of this.#files.splice(0)) file.close?.();
  }
}
