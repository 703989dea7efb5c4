// Loads MiniLM, and has it read the notes that have no embedding yet.
import { embed } from '../embedding.mjs';
import { counted, fetchFile, Status } from '../shared/page.js';
import { Tokenizer } from '../tokenizers/tokenizers.min.mjs';
import { load } from '../weftnn/index.js';
import { addNotes, changes, deleteNotes, notes, saveEmbeddings } from './store.js';

const MODEL = '../models/minilm/';
// Embeddings are stored this often, which is also how soon a new note has its turn.
const BATCH_MS = 400;

const status = new Status('status');

const loading = status.insist(async () => {
  const json = async (name) => (await fetchFile(MODEL + name)).json();
  const tokenizer = new Tokenizer(...(await Promise.all([json('tokenizer.json'), json('tokenizer_config.json')])));
  return { tokenizer, model: await load(`${MODEL}model.onnx`, { cache: true, onProgress: status.onDownload }) };
});

/** @type {(text: string) => Promise<Float32Array>} */
export async function embeddingOf(text) {
  const { model, tokenizer } = await loading;
  return embed(model, tokenizer, text);
}

const unread = () => notes.filter(({ embedding }) => !embedding);
const nextChange = () => new Promise((resolve) => changes.addEventListener('change', resolve, { once: true }));

/** @type {import('./store.js').Note[]} left out by the last Cancel */
let cancelled = [];

async function cancel() {
  cancelled = unread().filter(({ file }) => file);
  await deleteNotes(cancelled).catch((error) => status.fail(error));
}

/** @param {import('./store.js').Note[]} waiting */
async function readSome(waiting) {
  const isImport = waiting.some(({ file }) => file);
  status.show(`Reading: ${counted(waiting.length, 'note')} to go`, isImport && { label: 'Cancel', run: cancel });
  const [read, start] = [[], performance.now()];
  for (const note of waiting) {
    read.push({ ...note, embedding: await embeddingOf(`${note.heading}\n${note.text}`) });
    if (performance.now() - start > BATCH_MS) break;
  }
  await saveEmbeddings(read);
}

export async function keepReading() {
  await loading;
  for (;;) {
    while (unread().length > 0) await status.insist(() => readSome(unread()));
    const left = cancelled.splice(0);
    const undo = { label: 'Undo', run: () => addNotes(left).catch((error) => status.fail(error)) };
    status.show(
      left.length > 0 ? `Cancelled: left out ${counted(left.length, 'note')}` : 'Ready',
      left.length > 0 && undo,
    );
    await nextChange();
  }
}
