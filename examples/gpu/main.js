// Runs the comparison of `npm run bench -- --device webgpu` in the visitor's browser.
import { byId, element, Status } from '../shared/page.js';
import * as weftnn from '../weftnn/index.js';
import { buildModel } from './builder.js';
import { compare, speedTable, startEntrants } from './compare.js';
import { MODELS } from './models.js';

const ROUNDS = 5;
// A phone has room for these.
const CHOSEN_AT_FIRST = ['minilm', 'mobilenetv2', 'resnet50'];

const [status, copyStatus] = [new Status('status'), new Status('copy-status')];

/** @param {{ header: string[], lines: string[][] }} table */
function toMarkdown({ header, lines }) {
  const widths = header.map((title, i) => Math.max(title.length, ...lines.map((line) => line[i].length)));
  const spell = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...lines].map(spell).join('\n');
}

/** @param {string} adapterName */
async function measure(adapterName) {
  const chosen = MODELS.filter(({ id }) => byId(id).checked);
  if (chosen.length === 0) throw new Error('Choose at least one model');
  status.show('Starting both engines…');
  const ort = await import('./onnxruntime/ort.webgpu.min.mjs');
  ort.env.wasm.numThreads = 1;
  const entrants = await startEntrants(weftnn, ort);
  const heading = `${adapterName}; onnxruntime-web ${ort.env.versions.web}\n${navigator.userAgent}`;
  const rows = [];
  for (const { title, describe } of chosen) {
    status.show(`Measuring ${title}…`);
    await new Promise((resolve) => setTimeout(resolve));
    const model = { title, ...(await buildModel(weftnn.createGraph, describe)) };
    rows.push(...(await compare(model, entrants, ROUNDS)));
    byId('results').value = `${heading}\n\n${toMarkdown(speedTable(rows))}\n`;
    byId('copy').disabled = false;
  }
  status.show('Done');
}

for (const { id, title } of MODELS) {
  const box = element('input', { id, type: 'checkbox', checked: CHOSEN_AT_FIRST.includes(id) });
  byId('models').append(element('li', {}, element('label', { className: 'card row' }, box, title)));
}

byId('copy').onclick = () =>
  navigator.clipboard.writeText(byId('results').value).then(
    () => copyStatus.show('Copied'),
    (error) => copyStatus.fail(error),
  );

async function nameAdapter() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw new Error('This browser has no WebGPU, or the page is not served over HTTPS');
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  return `${description || `${vendor} ${architecture}`}${isFallbackAdapter ? ' (software, not a GPU)' : ''}`;
}

let isMeasuring = false;

async function start() {
  if (isMeasuring) return;
  isMeasuring = true;
  await nameAdapter()
    .then(measure)
    .catch((error) => status.fail(error, start));
  isMeasuring = false;
}

byId('measure').onclick = start;

await nameAdapter().then(
  (name) => status.show(`Ready, on ${name}`),
  (error) => status.fail(error),
);
