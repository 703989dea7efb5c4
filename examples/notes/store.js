// The notes, in IndexedDB and in memory, alike in all tabs. A note is stored at once, and gets its embedding later.
import { openDatabase, transact } from '../shared/database.js';

/**
 * @typedef {object} Note
 * @property {string} id
 * @property {string} text
 * @property {string} file empty if it was typed
 * @property {string} heading
 * @property {number} line
 * @property {number} added
 * @property {Float32Array} [embedding]
 */

/**
 * A file that is added twice counts once.
 * @param {{ text: string, line: number, heading?: string }} passage
 * @param {string} file
 * @param {number} added
 * @returns {Note}
 */
export function noteOf({ text, line, heading = '' }, file, added) {
  return { id: JSON.stringify([file, heading, text]), text, file, heading, line, added };
}

const database = openDatabase('notes', 2, (opened, transaction) => {
  const store = opened.createObjectStore('entries', { keyPath: 'id' });
  if (!opened.objectStoreNames.contains('notes')) return;
  // Version 1 had a note's text as its key.
  transaction.objectStore('notes').getAll().onsuccess = ({ target }) => {
    for (const { text, source, added, embedding } of target.result) {
      const [, file = '', line = 0] = source.match(/^(.*), line (\d+)$/s) ?? [];
      store.put({ ...noteOf({ text, line: Number(line) }, file, added), embedding });
    }
    opened.deleteObjectStore('notes');
  };
});

const otherTabs = new BroadcastChannel('notes');

/** Has the event `change`. */
export const changes = new EventTarget();

/** @type {Note[]} the newest first, and those of a file in its order */
export let notes = [];

export async function reload() {
  const all = await transact(database, 'entries', 'readonly', (store) => store.getAll());
  notes = all.sort((a, b) => b.added - a.added || a.line - b.line);
  changes.dispatchEvent(new Event('change'));
}

otherTabs.onmessage = reload;

/** @param {(store: IDBObjectStore) => void} edit */
async function change(edit) {
  await transact(database, 'entries', 'readwrite', edit);
  otherTabs.postMessage('changed');
  await reload();
}

/**
 * @param {Note[]} some
 * @param {(stored: Note | undefined, given: Note) => Note | undefined} merge gives what to store, if anything
 */
const update = (some, merge) =>
  change((store) => {
    for (const note of some) {
      store.get(note.id).onsuccess = ({ target }) => {
        const merged = merge(target.result, note);
        if (merged) store.put(merged);
      };
    }
  });

/** @type {(some: Note[]) => Promise<void>} */
export const addNotes = (some) => update(some, (stored, note) => ({ embedding: stored?.embedding, ...note }));

/** @type {(some: Note[]) => Promise<void>} a note that was deleted meanwhile stays deleted */
export const saveEmbeddings = (some) => update(some, (stored, { embedding }) => stored && { ...stored, embedding });

/** @type {(some: Note[]) => Promise<void>} */
export const deleteNotes = (some) =>
  change((store) => {
    for (const { id } of some) store.delete(id);
  });
