// Stores a model and its external data so that, wherever that stops, the cache holds one whole version.
import { type Entry, isListed, isStandIn, keyOf, type Label, type Store } from './store.js';

export interface Used extends Entry {
  /** The store has this very label. */
  stored: boolean;
}

/** The label under which a part overwrites nothing but a copy of itself. */
function placeBeside(part: Label, labels: readonly Label[]): Label {
  const copies = labels.filter(({ url }) => url === part.url);
  const twin = copies.find(({ digest }) => digest === part.digest);
  if (twin) return { ...part, key: twin.key };
  return copies.some(({ key }) => key === undefined) ? { ...part, key: `${part.url}#${part.digest}` } : part;
}

async function removeUnlisted(store: Store, parts: readonly Label[]): Promise<void> {
  if (parts.length === 0) return;
  const models = await store.labels();
  for (const part of parts) if (!isListed(part, models)) await store.delete(keyOf(part));
}

/** Removes what a model's new label has replaced, unless another stored model still needs it. */
async function removeReplaced(store: Store, model: Label, before: readonly Label[]): Promise<void> {
  const previous = before.filter(({ url }) => url === model.url);
  const hasChanged = (url: string, digest: string): boolean => (model.parts?.[url] ?? digest) !== digest;
  // Nobody can clear a stand-in by name, so it must not keep old data for ever.
  for (const other of before.filter((label) => isStandIn(label) && label.url !== model.url)) {
    if (Object.entries(other.parts ?? {}).some((part) => hasChanged(...part))) await store.delete(keyOf(other));
  }
  const replaced = before.filter((old) => hasChanged(old.url, old.digest) || isListed(old, previous));
  await removeUnlisted(store, replaced);
}

/** The model's label lists its parts, so replacing that one entry switches from the old version to the new. */
export async function commit(store: Store, model: Used, parts: readonly Used[]): Promise<void> {
  const newParts = parts.filter(({ stored }) => !stored);
  const isModelCurrent = model.stored && parts.every(({ label }) => isListed(label, [model.label]));
  if (isModelCurrent && newParts.length === 0) return;
  const before = await store.labels();
  const modelLabel = { ...model.label, parts: Object.fromEntries(parts.map(({ label }) => [label.url, label.digest])) };
  const added: Label[] = [];
  try {
    for (const part of newParts) {
      const label = placeBeside(part.label, before);
      await store.put({ label, file: part.file });
      if (!before.some((old) => keyOf(old) === keyOf(label))) added.push(label);
    }
    if (!isModelCurrent) await store.put({ label: modelLabel, file: model.file });
  } catch (error) {
    await removeUnlisted(store, added);
    throw error;
  }
  await removeReplaced(store, modelLabel, before);
}
