// It is apart from the binaries' locations, so that a bundler copies the library only for an app that generates text.
import { configuredLocation } from './host.js';

/** Where the grammar library is, which is fetched only for a schema. */
export function grammarLocation(): string {
  // Bundlers only follow this literal form.
  return configuredLocation('xgrammar.js') ?? new URL('./xgrammar.js', import.meta.url).href;
}
