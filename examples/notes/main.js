// Semantic search over the user's notes, with MiniLM. This adds them.
import { parsePassages } from '../passages.mjs';
import { byId, counted, fetchFile, onFiles, Status } from '../shared/page.js';
import { search } from './list.js';
import { keepReading } from './meaning.js';
import { addNotes, deleteNotes, noteOf, notes, reload } from './store.js';

const [addStatus, fileStatus] = [new Status('add-status'), new Status('file-status')];

/**
 * @param {import('../passages.mjs').Passage[]} passages
 * @param {string} file
 * @returns {Promise<string>} how many notes that made
 */
async function add(passages, file) {
  const now = Date.now();
  const made = passages.map((passage) => noteOf(passage, file, now));
  await addNotes(made);
  // Asks the browser not to evict the notes when the disk is nearly full.
  navigator.storage?.persist?.();
  return counted(new Set(made.map(({ id }) => id)).size, 'note');
}

/** @type {(text: string) => import('../passages.mjs').Passage[]} */
const linesOf = (text) =>
  text.split('\n').flatMap((line, i) => (line.trim() ? [{ text: line.trim(), line: i + 1 }] : []));

/** @type {(id: string, work: () => Promise<unknown>) => void} */
function onClick(id, work) {
  const run = () => work().catch((error) => addStatus.fail(error, run));
  byId(id).onclick = run;
}

onClick('add', async () => {
  const draft = byId('draft');
  const typed = draft.value;
  if (!typed.trim()) return addStatus.show('Type a note first');
  addStatus.show(`Added ${await add(linesOf(typed), '')}`);
  // Only now that they are stored, and not what has been typed since.
  if (draft.value.startsWith(typed)) draft.value = draft.value.slice(typed.length);
});

onClick('samples', async () => {
  addStatus.show(`Added ${await add(linesOf(await (await fetchFile('../sentences.txt')).text()), 'Samples')}`);
});

onClick('clear', async () => {
  const all = notes;
  if (!confirm('Delete all notes from this device?')) return;
  await deleteNotes(all);
  fileStatus.show('');
  const undo = () =>
    addNotes(all).then(
      () => addStatus.show('Restored'),
      (error) => addStatus.fail(error, undo),
    );
  addStatus.show(`Deleted ${counted(all.length, 'note')}`, { label: 'Undo', run: undo });
});

onFiles(async (files) => {
  const report = [];
  let hasFailed = false;
  for (const file of files) {
    try {
      const passages = parsePassages(new Uint8Array(await file.arrayBuffer()), file.name);
      report.push(`${file.name}: ${await add(passages, file.name)}`);
    } catch (error) {
      hasFailed = true;
      report.push(
        error.name === 'Error' ? error.message : `${file.name} was not added: ${error.message || error.name}`,
      );
    }
  }
  if (hasFailed) fileStatus.fail(new Error(report.join('\n')));
  else fileStatus.show(report.join('\n'));
});

await reload();
search();
keepReading();
