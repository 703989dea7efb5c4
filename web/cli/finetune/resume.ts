// The files by which a run that was stopped goes on.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { invalid } from '../../base/error.js';
import type { Trainer } from '../../train/trainer.js';
import { readJson, writeJson } from '../files.js';

/** The model is known by its loss on one example, wherever its file is. */
type Settings = Readonly<Record<string, unknown> & { model: number }>;
type Saved = Pick<Trainer, 'save' | 'restore'>;

// Processors round differently.
const SAME_MODEL_TOLERANCE = 1e-4;

export class Resumption {
  readonly #checkpoint: string;
  readonly #settingsFile: string;
  readonly #settings: Settings;

  /** `settings` are all that decides the result. Throws if the folder holds a stopped run with others. */
  constructor(folder: string, settings: Settings) {
    this.#checkpoint = join(folder, 'checkpoint.weft');
    this.#settingsFile = join(folder, 'checkpoint.json');
    this.#settings = settings;
    if (!existsSync(this.#checkpoint)) return;
    const earlier = readJson(this.#settingsFile) as Settings | null;
    const isSame = (key: string): boolean =>
      key === 'model'
        ? Math.abs(Number(earlier?.model) / settings.model - 1) < SAME_MODEL_TOLERANCE
        : JSON.stringify(earlier?.[key]) === JSON.stringify(settings[key]);
    const changed = Object.keys(settings).filter((key) => !isSame(key));
    if (changed.length === 0) return;
    throw invalid(
      `${folder} holds a stopped run that differs in ${changed.join(', ')}: give the same to go on, or delete ${this.#checkpoint} to start again`,
    );
  }

  restore(trainer: Saved): void {
    if (existsSync(this.#checkpoint)) trainer.restore(readFileSync(this.#checkpoint));
  }

  async save(trainer: Saved): Promise<void> {
    writeJson(this.#settingsFile, this.#settings);
    await trainer.save({ to: this.#checkpoint });
  }

  remove(): void {
    for (const path of [this.#checkpoint, this.#settingsFile]) rmSync(path, { force: true });
  }
}
