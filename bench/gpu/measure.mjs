// Compares weftnn with onnxruntime-web on WebGPU. It needs only dist/, the peer, and Dawn at WEFTNN_DAWN, so it also
// runs from a pack.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import * as weftnn from '../../dist/entries/node.js';
import { buildModel } from '../../examples/gpu/builder.js';
import { compare, speedTable, startEntrants } from '../../examples/gpu/compare.js';
import { MODELS } from '../../examples/gpu/models.js';
import { formatTable, updateTables } from '../report/markdown.js';
import { countRun, countsTable } from './counts.js';

const options = { rounds: { type: 'string', default: '7' }, update: { type: 'string' }, only: { type: 'string' } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const chosen = MODELS.filter(({ id }) => positionals.length === 0 || positionals.includes(id));
if (chosen.length < Math.max(positionals.length, 1))
  throw new Error(`the models are ${MODELS.map(({ id }) => id).join(', ')}`);

const { create, globals } = await import(pathToFileURL(join(process.env.WEFTNN_DAWN, 'index.js')).href);
Object.assign(globalThis, globals);
navigator.gpu = create([]);
const { description, isFallbackAdapter } = (await navigator.gpu.requestAdapter({ powerPreference: 'high-performance' }))
  .info;
const ort = await import('../../node_modules/onnxruntime-web/dist/ort.jspi.min.mjs');
ort.env.wasm.numThreads = 1;
console.log(`${description}; Node ${process.versions.node}; onnxruntime-web ${ort.env.versions.web}`);

const entrants = await startEntrants(weftnn, ort);

const speeds = [];
const counted = [];
for (const { id, title, describe } of chosen) {
  console.error(`measuring ${id}`);
  const model = { title, ...(await buildModel(weftnn.createGraph, describe)) };
  if (values.only !== 'counts') speeds.push(...(await compare(model, entrants, Number(values.rounds))));
  if (values.only === 'speed') continue;
  const counts = [];
  for (const runtime of [entrants.ours, entrants.peer]) counts.push(await countRun(globals, model, runtime));
  counted.push({ title: model.carry ? `${title}, one token` : title, fileBytes: model.bytes.length, counts });
}

const tables = [];
if (speeds.length > 0) tables.push({ name: isFallbackAdapter ? 'gpu-software' : 'gpu-speed', ...speedTable(speeds) });
if (counted.length > 0) tables.push({ name: 'gpu-counts', ...countsTable(counted) });
for (const table of tables) console.log(`\n[${table.name}]\n\n${formatTable(table)}`);
if (values.update) updateTables(values.update, tables);
