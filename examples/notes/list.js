// Shows the notes, or those that match the query, and the files that they came from.
import { rank } from '../embedding.mjs';
import { button, byId, counted, entry, Status } from '../shared/page.js';
import { embeddingOf } from './meaning.js';
import { addNotes, changes, deleteNotes, notes } from './store.js';

/** @typedef {import('./store.js').Note} Note */

const PAGE_LENGTH = 50;
const MATCHES_LENGTH = 10;

const status = new Status('list-status');

/** A list whose rows stay the same elements while it changes, so that neither the focus nor a click is lost. */
class Rows {
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** The keys of those that were deleted here. They keep their place, with a way back. */
  #deleted = new Set();

  /** @param {string} id */
  constructor(id) {
    this.list = byId(id);
  }

  /** @param {{ key: string, notes: Note[], label: string, title: string, detail: string, score?: number }[]} items */
  show(items) {
    const rows = items.map(({ key, notes: own, label, title, detail, score }) => {
      const row = this.#rows.get(key) ?? entry({ title });
      this.#rows.set(key, row);
      row.querySelector('small').textContent = detail;
      row.querySelector('.number').textContent = score?.toFixed(2) ?? '';
      row.style.setProperty('--share', `${100 * Math.max(score ?? 0, 0)}%`);
      this.#offer(row, '×', label, () => this.#delete(key, own));
      return row;
    });
    const wanted = new Set(rows);
    for (const [key, row] of this.#rows) {
      if (wanted.has(row) || this.#deleted.has(key)) continue;
      row.remove();
      this.#rows.delete(key);
    }
    let next = this.list.firstChild;
    for (const row of rows) {
      while (next && !wanted.has(next)) next = next.nextSibling;
      if (row === next) next = next.nextSibling;
      else this.list.insertBefore(row, next);
    }
  }

  forgetDeleted() {
    this.#deleted.clear();
  }

  #offer(row, text, ariaLabel, run) {
    const control = row.querySelector('button') ?? row.appendChild(button(''));
    if (control.textContent !== text) control.textContent = text;
    const onclick = () => run().catch((error) => status.fail(error));
    Object.assign(control, { ariaLabel, onclick });
    row.classList.toggle('deleted', text === 'Undo');
  }

  async #delete(key, own) {
    const row = this.#rows.get(key);
    this.#deleted.add(key);
    await deleteNotes(own);
    row.querySelector('small').textContent = 'Deleted';
    this.#offer(row, 'Undo', 'Undo', () => addNotes(own).then(() => this.#deleted.delete(key)));
  }
}

const [noteRows, fileRows] = [new Rows('notes'), new Rows('sources')];

/** @type {{ text: string, embedding?: Float32Array }} */
let query = { text: '' };
let length = PAGE_LENGTH;

/** Until the model has read the query and a note, that note can only match by its words. */
function matches() {
  const isRanked = ({ embedding }) => embedding && query.embedding;
  const hasWords = ({ text }) => text.toLowerCase().includes(query.text.toLowerCase());
  return [
    ...notes.filter((note) => !isRanked(note) && hasWords(note)),
    ...rank(notes.filter(isRanked), query.embedding),
  ];
}

/** @param {Note & { score?: number }} found */
function noteItem({ score, ...note }) {
  const detail = [note.heading, note.file && `${note.file}, line ${note.line}`].filter(Boolean).join(' · ');
  return { key: note.id, notes: [note], label: 'Delete this note', title: note.text, detail, score };
}

function show() {
  const all = query.text ? matches() : notes;
  noteRows.show(all.slice(0, length).map(noteItem));
  const more = byId('more');
  if (all.length <= length && document.activeElement === more) noteRows.list.lastChild?.querySelector('button').focus();
  more.hidden = all.length <= length;

  const files = [...Map.groupBy(notes, ({ file }) => file)].filter(([file]) => file);
  const fileItem = ([file, own]) => ({
    key: file,
    notes: own,
    label: `Delete the notes of ${file}`,
    title: file,
    detail: counted(own.length, 'note'),
  });
  fileRows.show(files.map(fileItem));

  const count = counted(notes.length, 'note');
  if (notes.length === 0) status.show('No notes yet. Add your own, or the samples.');
  else status.show(query.text ? `${query.embedding ? 'Searched' : 'Searching'} ${count}` : count);
}

let isEmbedding = false;

/** Keys that are typed while the model reads a query need no search of their own. */
export async function search() {
  query = { text: byId('query').value.trim() };
  length = query.text ? MATCHES_LENGTH : PAGE_LENGTH;
  noteRows.forgetDeleted();
  show();
  if (isEmbedding) return;
  isEmbedding = true;
  try {
    while (query.text && !query.embedding) {
      const asked = query;
      asked.embedding = await embeddingOf(asked.text);
    }
    show();
  } catch (error) {
    status.fail(error, search);
  } finally {
    isEmbedding = false;
  }
}

changes.addEventListener('change', show);
byId('query').oninput = search;
byId('more').onclick = () => {
  length += PAGE_LENGTH;
  show();
};
