// Shows any model's inputs, outputs, graph and profile.
import { act, byId, element, entry, onFiles, showProgress, showStatus } from '../page.js';
import { load } from '../weftnn/index.js';
import { makeFeeds, openSizes } from './feeds.js';
import { drawGraph } from './graph.js';

const HINT = byId('summary').textContent;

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

/**
 * @param {string} name
 * @param {import('weftnn').ModelSource} source
 * @param {Map<string, File>} [externalData]
 */
async function open(name, source, externalData) {
  showStatus(`Loading ${name}`);
  byId('model').hidden = true;
  await model?.dispose();
  model = undefined;
  model = await load(source, { externalData, onProgress: showProgress });
  byId('inputs').replaceChildren(...model.inputs.map(valueEntry));
  byId('outputs').replaceChildren(...model.outputs.map(valueEntry));
  byId('sizes').replaceChildren(...Array.from(openSizes(model.inputs), sizeField));
  byId('profile').replaceChildren();
  byId('summary').textContent = HINT;
  drawGraph(new TextDecoder().decode(await model.save({ format: 'dot' })));
  byId('model').hidden = false;
  const steps = (await model.plan()).length;
  showStatus(`${name}: ${model.parameterCount.toLocaleString('en')} parameters, ${steps} operators once optimised`);
}

async function profile() {
  const fields = byId('sizes').querySelectorAll('input');
  const feeds = makeFeeds(model.inputs, new Map(Array.from(fields, (f) => [f.dataset.symbol, f.valueAsNumber])));
  const onProgress = ({ done, total }) => showStatus(`Profiled run ${done} of ${total}`);
  const { ms, peakBytes, operators } = await model.profile(feeds, { onProgress });
  byId('summary').textContent = `${ms.toFixed(2)} ms a run, in ${(peakBytes / 1e6).toFixed(1)} MB beyond the weights`;
  const rows = operators.map(({ op, calls, share, ms: time }) => {
    const detail = `${calls === 1 ? '1 call' : `${calls} calls`}, ${(share * 100).toFixed(1)}%`;
    return entry({ title: op, detail, figure: `${time.toFixed(2)} ms`, share });
  });
  byId('profile').replaceChildren(...rows);
}

byId('form').onsubmit = (event) => {
  event.preventDefault();
  act(profile);
};

for (const button of document.querySelectorAll('button[value]')) {
  button.onclick = () => act(() => open(button.textContent.replace('Try ', ''), button.value));
}

onFiles((files) => {
  const named = (pattern) => files.find(({ name }) => pattern.test(name));
  const main = named(/\.(onnx|weft)$/i) ?? named(/\.json$/i) ?? files[0];
  return open(main.name, main, new Map(files.filter((file) => file !== main).map((file) => [file.name, file])));
});
