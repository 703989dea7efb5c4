// What the chat keeps between visits: `messages`, and the `model` that was last loaded.
import { openDatabase, transact } from '../shared/database.js';

const database = openDatabase('chat', 1, (opened) => opened.createObjectStore('kept'));

/** @type {(key: 'messages' | 'model') => Promise<any>} */
export const recall = (key) => transact(database, 'kept', 'readonly', (store) => store.get(key));

/** @type {(key: 'messages' | 'model', value: unknown) => Promise<unknown>} */
export const keep = (key, value) => transact(database, 'kept', 'readwrite', (store) => store.put(value, key));
