// Shows any model's inputs, outputs, graph and profile.
import { byId, counted, element, entry, Newest, onFiles, Status } from '../shared/page.js';
import { load } from '../weftnn/index.js';
import { makeFeeds, openSizes } from './feeds.js';
import { drawGraph } from './graph.js';

const HINT = 'It runs on made-up inputs: random floats, and ones for other numbers.';
const MODEL_FILES = [/-00001-of-\d+\.gguf$/i, /\.(onnx|weft|gguf)$/i, /^config\.json$/, /\.json$/i];

const [status, summary] = [new Status('status'), new Status('summary')];
const [openings, profiles] = [new Newest(), new Newest()];

/**
 * What was last chosen. `missing` is the location of a file that it needs and lacks.
 * @typedef {{ name: string, source: File | string, parts: Map<string, File>, missing?: string }} Choice
 * @type {Choice | undefined}
 */
let chosen;

/** @type {import('weftnn').Model | undefined} */
let model;

/**
 * @param {import('weftnn').ValueInfo} value
 * @returns {HTMLElement}
 */
function valueEntry({ name, dtype, shape, kind }) {
  return entry({ title: name, detail: `${kind ? `${kind} of ` : ''}${dtype}${shape ? ` [${shape.join(', ')}]` : ''}` });
}

/**
 * @param {[string, number]} size
 * @returns {HTMLElement}
 */
function sizeField([symbol, value]) {
  const input = element('input', { type: 'number', min: 0, required: true, value });
  input.dataset.symbol = symbol;
  return element('label', {}, `${symbol} `, input);
}

function clearProfile() {
  profiles.stop();
  byId('profile').replaceChildren();
  summary.show(HINT);
}

/**
 * A chosen file has a name but no folder, so one that the model wants in a folder is known by its name.
 * @param {Choice} choice
 * @param {AbortSignal} signal
 */
async function loadChoice(choice, signal) {
  const { name, source, parts } = choice;
  try {
    return await load(source, {
      externalData: parts,
      device: byId('device').value,
      cache: true,
      onProgress: status.onDownload,
      signal,
    });
  } catch (error) {
    const location = error.message.match(/keeps weights in "(.*?)": give/)?.[1];
    if (!location || parts.has(location)) throw error;
    const file = parts.get(location.split(/[/\\]/).at(-1));
    choice.missing = file ? undefined : location;
    if (!file) throw new Error(`${name} keeps weights in ${location}: drop or choose that file too`);
    parts.set(location, file);
    return loadChoice(choice, signal);
  }
}

/** @param {Choice} choice */
async function open(choice) {
  const signal = openings.start();
  chosen = choice;
  clearProfile();
  status.show(`Loading ${choice.name}`);
  byId('model').hidden = true;
  model?.dispose();
  model = undefined;
  let loaded;
  try {
    loaded = await loadChoice(choice, signal);
    const [dot, plan] = await Promise.all([loaded.save({ format: 'dot' }), loaded.plan()]);
    signal.throwIfAborted();
    model = loaded;
    byId('inputs').replaceChildren(...model.inputs.map(valueEntry));
    byId('outputs').replaceChildren(...model.outputs.map(valueEntry));
    byId('sizes').replaceChildren(...Array.from(openSizes(model.inputs), sizeField));
    byId('model').hidden = false;
    drawGraph(new TextDecoder().decode(dot));
    status.show(
      `${choice.name}: ${counted(model.parameterCount, 'parameter')}, ${counted(plan.length, 'operator')} once optimised`,
    );
  } catch (error) {
    loaded?.dispose();
    if (!signal.aborted) status.fail(error, typeof choice.source === 'string' && (() => open(choice)));
  }
}

async function profile() {
  clearProfile();
  const signal = profiles.start();
  const stop = { label: 'Stop', run: clearProfile };
  summary.show('Profiling…', stop);
  const fields = byId('sizes').querySelectorAll('input');
  const feeds = makeFeeds(model.inputs, new Map(Array.from(fields, (f) => [f.dataset.symbol, f.valueAsNumber])));
  const onProgress = ({ done, total }) => signal.aborted || summary.show(`Profiling: run ${done} of ${total}`, stop);
  const { ms, peakBytes, operators } = await model.profile(feeds, { onProgress, signal });
  signal.throwIfAborted();
  const where =
    model.device === 'cpu' ? `on the CPU, in ${(peakBytes / 1e6).toFixed(1)} MB beyond the weights` : 'on the GPU';
  summary.show(`${ms.toFixed(2)} ms a run ${where}`);
  const rows = operators.map(({ op, calls, share, ms: time }) => {
    const detail = `${counted(calls, 'call')}, ${(share * 100).toFixed(1)}%`;
    return entry({ title: op, detail, figure: `${time.toFixed(2)} ms`, share });
  });
  byId('profile').replaceChildren(...rows);
}

byId('form').onsubmit = (event) => {
  event.preventDefault();
  profile().catch((error) => summary.fail(error));
};
byId('sizes').oninput = clearProfile;
byId('device').onchange = () => chosen && open(chosen);

for (const button of document.querySelectorAll('button[value]')) {
  button.onclick = () => open({ name: button.textContent.replace('Try ', ''), source: button.value, parts: new Map() });
}

onFiles((files) => {
  const main = MODEL_FILES.map((pattern) => files.find(({ name }) => pattern.test(name))).find(Boolean);
  const parts = new Map(files.map((file) => [file.name, file]));
  if (!main && chosen?.missing) return open({ ...chosen, parts: new Map([...chosen.parts, ...parts]) });
  const source = main ?? files[0];
  return open({ name: source.name, source, parts });
});

status.show('');
