// Semantic search over the user's notes, with MiniLM.
import { embed, rank } from '../embedding.mjs';
import { act, byId, element, entry, fetchFile, onFiles, showProgress, showStatus } from '../page.js';
import { parsePassages, splitPassages } from '../passages.mjs';
import { allNotes, deleteAllNotes, deleteNote, putNote } from './store.js';
import { Tokenizer } from './tokenizers/tokenizers.min.mjs';
import { load } from './weftnn/index.js';

const MODEL = '../models/minilm/';
const MATCHES_SHOWN = 5;
const RECENT_SHOWN = 20;

/** @type {(text: string) => Promise<Float32Array>} */
let embeddingOf;

/** @type {import('./store.js').Note[]} newest first */
let notes = [];

/**
 * @param {import('./store.js').Note & { score?: number }} note
 * @returns {HTMLElement}
 */
function noteEntry({ text, source, score }) {
  const item = entry({ title: text, detail: source, figure: score?.toFixed(2), share: score });
  const onclick = () => act(() => deleteNote(text).then(refresh));
  item.append(element('button', { type: 'button', ariaLabel: 'Delete this note', onclick }, '×'));
  return item;
}

async function showNotes() {
  const query = byId('query').value.trim();
  const start = performance.now();
  const shown = query ? rank(notes, await embeddingOf(query)).slice(0, MATCHES_SHOWN) : notes.slice(0, RECENT_SHOWN);
  byId('notes').replaceChildren(...shown.map(noteEntry));
  const count = notes.length === 1 ? '1 note' : `${notes.length} notes`;
  if (notes.length === 0) showStatus('No notes yet. Add your own, or the samples.');
  else showStatus(query ? `Searched ${count} in ${(performance.now() - start).toFixed(0)} ms` : count);
}

async function refresh() {
  notes = (await allNotes()).sort((a, b) => b.added - a.added);
  await showNotes();
}

/**
 * @param {import('../passages.mjs').Passage[]} passages
 * @param {string} [file]
 */
async function add(passages, file) {
  for (const [index, { text, line }] of passages.entries()) {
    showStatus(`Reading note ${index + 1} of ${passages.length}`);
    const source = file ? `${file}, line ${line}` : '';
    await putNote({ text, source, added: Date.now(), embedding: await embeddingOf(text) });
  }
  // Asks the browser not to evict the notes when the disk is nearly full.
  navigator.storage?.persist?.();
  await refresh();
}

act(async () => {
  const json = async (name) => (await fetchFile(MODEL + name)).json();
  const [model, vocabulary, settings] = await Promise.all([
    load(`${MODEL}model.onnx`, { cache: true, onProgress: showProgress }),
    json('tokenizer.json'),
    json('tokenizer_config.json'),
  ]);
  const tokenizer = new Tokenizer(vocabulary, settings);
  embeddingOf = (text) => embed(model, tokenizer, text);
  await refresh();
  byId('controls').disabled = false;
});

byId('query').oninput = ({ target }) => {
  const typed = target.value;
  // Keys that were typed over while a search ran need no search of their own.
  act(async () => typed === target.value && showNotes());
};

byId('add').onclick = () => {
  const passages = splitPassages(byId('draft').value);
  byId('draft').value = '';
  act(() => add(passages));
};

byId('samples').onclick = () => act(async () => add(splitPassages(await (await fetchFile('../sentences.txt')).text())));

byId('clear').onclick = () => {
  if (confirm('Delete all notes from this device?')) act(() => deleteAllNotes().then(refresh));
};

onFiles(async (files) => {
  for (const file of files) await add(parsePassages(new Uint8Array(await file.arrayBuffer()), file.name), file.name);
});
