// Times a training step against TensorFlow.js and jax-js, each on its WebAssembly backend and one thread, and a
// LoRA step against PyTorch.
import { main } from '../scripts/process.mjs';
import { ensurePackages } from '../scripts/setup/npm-packages.mjs';
import { expectCloseToScale } from '../tests/support/compare.js';
import { rng } from '../tests/support/random.js';
import { openProcessHost } from './hosts/process-host.js';
import { measure } from './measure/measure.js';
import { formatTable } from './report/markdown.js';
import { measureLora } from './workloads/lora.js';
import { RUNTIMES } from './workloads/trainers.js';

const PEERS = { '@jax-js/jax': '0.1.25', '@tensorflow/tfjs': '4.22.0', '@tensorflow/tfjs-backend-wasm': '4.22.0' };
const TITLES = { weftnn: 'weftnn', tfjs: 'TensorFlow.js', jax: 'jax-js' };
const BATCHES = 32;
const CLASSES = 10;

/** `filters` are those of the convolutions, and `widths` those of the hidden dense layers. */
const ROWS = [
  { name: 'mlp', input: [64, 784], filters: [], widths: [256, 128], optimizer: 'adam' },
  { name: 'mlp-wide', input: [128, 784], filters: [], widths: [512, 512], optimizer: 'momentum' },
  { name: 'cnn', input: [32, 1, 28, 28], filters: [16, 32], widths: [64], optimizer: 'adam' },
];

/** @returns {Omit<import('./workloads/trainers.js').Task, 'peers'>} */
function makeTask({ input, filters, widths, optimizer }) {
  const random = rng(1);
  const layer = (shape, inputs, outputs) => {
    const range = { min: -(inputs ** -0.5), max: inputs ** -0.5 };
    return [random.tensor(shape, 'float32', range), random.tensor([outputs], 'float32', range)];
  };
  const channels = [input[1], ...filters];
  const pixels = input.slice(2).reduce((count, size) => count * (size >> filters.length), 1);
  const sizes = [channels.at(-1) * pixels, ...widths, CLASSES];
  const layers = [
    ...filters.map((count, i) => layer([count, channels[i], 3, 3], 9 * channels[i], count)),
    ...sizes.slice(1).map((width, i) => layer([sizes[i], width], sizes[i], width)),
  ];
  const batches = Array.from({ length: BATCHES }, () => ({
    x: random.tensor(input),
    labels: random.tensor([input[0]], 'int32', { min: 0, max: CLASSES - 1 }),
  }));
  return { layers, batches, optimizer, learningRate: optimizer === 'adam' ? 1e-3 : 0.05 };
}

/** @returns {Promise<boolean>} whether one failed */
async function measureNetworks(rows) {
  const peers = await ensurePackages('training-peers', PEERS);
  const host = await openProcessHost('Node', process.execPath);
  const runtimes = Object.keys(TITLES);
  const print = (cells) => console.log(cells.map((cell) => cell.padEnd(18)).join(''));
  print(['ms a step', ...Object.values(TITLES), 'lead']);
  let failed = false;
  for (const row of rows) {
    const task = { ...makeTask(row), peers };
    const expected = (await RUNTIMES.weftnn(task)).plain();
    const settings = { ...task, module: import.meta.resolve('./workloads/trainers.js') };
    const timing = { runtimes, threadCounts: [1], rounds: 5, turnMs: 200, warmUpMs: 700 };
    const [results] = await measure(host, { settings, expected, check: expectCloseToScale }, timing);
    const cell = ({ ms, spread, error }) => (error ? 'failed' : `${ms.toFixed(2)} ±${(100 * spread).toFixed(0)}%`);
    const [ours, ...others] = runtimes.map((runtime) => results[runtime]);
    const lead = Math.min(...others.filter(({ error }) => !error).map(({ ms }) => ms)) / ours.ms;
    print([row.name, cell(ours), ...others.map(cell), Number.isFinite(lead) ? `${lead.toFixed(1)}x` : '']);
    for (const runtime of runtimes.filter((name) => results[name].error)) {
      console.log(`  ${TITLES[runtime]}: ${results[runtime].error}`);
      // A library that lacks a kernel cannot train the model. Any other failure spoils the comparison.
      failed ||= !/not registered for backend/.test(results[runtime].error);
    }
  }
  return failed;
}

await main(import.meta.url, async (given) => {
  const all = [...ROWS.map(({ name }) => name), 'lora'];
  if (given.some((name) => !all.includes(name)))
    throw new Error(`usage: npm run bench:training -- [${all.join('] [')}]`);
  const names = given.length > 0 ? given : all;
  const rows = ROWS.filter(({ name }) => names.includes(name));
  const failed = rows.length > 0 && (await measureNetworks(rows));
  if (names.includes('lora')) console.log(formatTable(await measureLora()));
  return Number(failed);
});
