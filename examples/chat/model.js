// Chooses and loads the model, and loads it again on the next visit.
import { byId, Newest, onFiles, Status } from '../shared/page.js';
import { loadGenerator } from '../weftnn/generate/index.js';
import { keep, recall } from './store.js';

const HUB_PAGE =
  /^(?:https:\/\/)?(?:huggingface\.co|hf\.co)\/([^/]+\/[^/?]+)(?:\/(?:blob|resolve|tree)\/([^/?]+)([^?]*))?/;

const status = new Status('status');
const loads = new Newest();

/** @type {import('weftnn/generate').Generator | undefined} */
let loaded;
/** Settles when a model has loaded, whichever that turns out to be. */
let next = Promise.withResolvers();

/** @type {() => Promise<import('weftnn/generate').Generator>} */
export const model = () => next.promise;

export const hasModel = () => loaded !== undefined;

/** People give a name, or paste the address of a page on the hub, or that of a file anywhere. */
function sourceOf(text) {
  const [, repository, revision = 'main', file = ''] = text.match(HUB_PAGE) ?? [];
  if (repository) return `hf:${repository}@${revision}${decodeURIComponent(file)}`;
  return /^(hf:|https?:|\.*\/)/.test(text) ? text : `hf:${text}`;
}

/** Checkpoints have 16 bits for each weight, and answer as well with 8. */
const loadOn = (device, source, signal) =>
  loadGenerator(source, { device, weights: 'int8', cache: true, onProgress: status.onDownload, signal });

/**
 * @param {string | File[]} choice
 * @param {boolean} isNew
 */
async function open(choice, isNew) {
  const signal = loads.start();
  const isNamed = typeof choice === 'string';
  const [name, source] = isNamed ? [choice, sourceOf(choice)] : [choice[0].name, choice];
  status.show(`Loading ${name}`);
  if (loaded) next = Promise.withResolvers();
  loaded?.dispose();
  loaded = undefined;
  try {
    const llm = await loadOn('auto', source, signal).catch((error) => {
      if (!['out-of-memory', 'device-lost', 'limit'].includes(error.code)) throw error;
      return loadOn('cpu', source, signal);
    });
    if (signal.aborted) return llm.dispose();
    loaded = llm;
    next.resolve(llm);
    const ready = `${name}, on the ${llm.device === 'webgpu' ? 'GPU' : 'CPU'}`;
    const note = await (isNew ? keep('model', choice) : Promise.resolve()).then(
      () => '',
      () => '. This browser cannot keep it for your next visit',
    );
    if (!signal.aborted) status.show(ready + note);
  } catch (error) {
    if (!signal.aborted) status.fail(error, () => open(choice, isNew));
  }
}

byId('choice').onsubmit = (event) => {
  event.preventDefault();
  open(byId('name').value.trim(), true);
};

onFiles((files) => open(files, true));

const last = await recall('model');
if (typeof last === 'string' && byId('name').value === byId('name').defaultValue) byId('name').value = last;
if (last) open(last, false);
else status.show('Load a model. It is downloaded once, and kept.');
