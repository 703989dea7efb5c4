// Notes and their embeddings, in IndexedDB. A note's text is its key, so a file that is added twice counts once.

/** @typedef {{ text: string, source: string, added: number, embedding: Float32Array }} Note */

/** @type {Promise<IDBDatabase>} */
const database = new Promise((resolve, reject) => {
  const request = indexedDB.open('notes');
  request.onupgradeneeded = () => request.result.createObjectStore('notes', { keyPath: 'text' });
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<T>} ask
 * @returns {Promise<T>} once the change is committed
 */
async function transact(mode, ask) {
  const transaction = (await database).transaction('notes', mode);
  const request = ask(transaction.objectStore('notes'));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @type {() => Promise<Note[]>} */
export const allNotes = () => transact('readonly', (store) => store.getAll());

/** @type {(note: Note) => Promise<unknown>} */
export const putNote = (note) => transact('readwrite', (store) => store.put(note));

/** @type {(text: string) => Promise<unknown>} */
export const deleteNote = (text) => transact('readwrite', (store) => store.delete(text));

/** @type {() => Promise<unknown>} */
export const deleteAllNotes = () => transact('readwrite', (store) => store.clear());
