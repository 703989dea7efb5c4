// Peak memory and time of a gradient with and without recomputation.
//
//   npm run bench:recompute [-- --threads N] [--rounds N] [--only deep|encoder|depth]
//
// With --rounds 0 it measures only memory. It fails if a target is missed.
import { parseArgs } from 'node:util';
import { memory } from 'weftnn';
import { dispose, hold, init, scope } from 'weftnn/ops';
import { checkpoint, valueAndGrad } from 'weftnn/train';
import { expectCloseToScale } from '../tests/support/compare.js';
import { deepNetwork, encoder } from '../tests/train/networks.js';
import { summarize } from './measure/measure.js';
import { printHeader, printRow } from './report/table.js';

const LEAST_SAVING = 4;
const MOST_EXTRA_TIME = 0.4;
const MOST_EXPONENT = 0.6;

const { values: options } = parseArgs({
  options: { threads: { type: 'string' }, rounds: { type: 'string', default: '2' }, only: { type: 'string' } },
});
await init({ threads: options.threads === undefined ? undefined : Number(options.threads) });

/** @typedef {ReturnType<typeof deepNetwork>} Network */
/** @typedef {{ label: string, wrap?: typeof checkpoint, settings?: object }} Variant */

/** @type {Record<string, Variant>} */
const VARIANTS = {
  plain: { label: 'none' },
  auto: { label: "recompute: 'auto'", settings: { recompute: 'auto' } },
  marked: { label: 'checkpoint on each layer', wrap: checkpoint },
};

/** @param {number} bytes */
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/**
 * Each variant's peak beyond the parameters and their gradients, and its median time. The variants take turns.
 * @param {Network} network @param {Variant[]} variants @param {number} rounds
 */
async function compare(network, variants, rounds) {
  const before = (await memory()).liveBytes;
  const params = network.params.map((layer) => layer.map((weight) => hold(weight)));
  const excluded = before + 2 * ((await memory()).liveBytes - before);
  const rows = [];
  for (const { label, wrap, settings } of variants) {
    const step = valueAndGrad(network.loss(wrap), settings);
    await memory({ resetPeak: true });
    const firstLayer = scope(() => step(params, network.input)[1][0].map((gradient) => gradient.read()));
    rows.push({ label, step, firstLayer, bytes: (await memory()).peakBytes - excluded, samples: [] });
    expectCloseToScale({ gradient: firstLayer[0] }, { gradient: rows[0].firstLayer[0] }, 1e-4);
  }
  for (let round = 0; round < rounds; round++) {
    for (const { step, samples } of round % 2 ? rows.toReversed() : rows) {
      const start = performance.now();
      dispose(step(params, network.input));
      samples.push(performance.now() - start);
    }
  }
  for (const { step } of rows) step.dispose();
  dispose(params);
  return rows.map(({ label, bytes, samples }) => ({
    label,
    bytes,
    ms: rounds > 0 ? summarize(samples).ms : undefined,
  }));
}

/** @param {boolean} holds @param {string} target */
function demand(holds, target) {
  if (holds) return;
  console.error(`missed: ${target}`);
  process.exitCode = 1;
}

/** @param {string} title @param {Network} network @param {Variant[]} variants @param {number} rounds */
async function report(title, network, variants, rounds) {
  console.log(`\n${title}`);
  printHeader(['Recomputation', 'Peak', 'Lower by', 'Time', 'More by']);
  const rows = await compare(network, variants, rounds);
  const [plain, auto] = rows;
  for (const { label, bytes, ms } of rows) {
    const times = ms === undefined ? ['', ''] : [`${ms.toFixed(0)} ms`, `${((ms / plain.ms - 1) * 100).toFixed(0)}%`];
    printRow([label, megabytes(bytes), `${(plain.bytes / bytes).toFixed(1)}×`, ...times]);
  }
  demand(plain.bytes >= LEAST_SAVING * auto.bytes, `a peak ${LEAST_SAVING} times lower`);
  demand(!(auto.ms > (1 + MOST_EXTRA_TIME) * plain.ms), `at most ${MOST_EXTRA_TIME * 100}% more time`);
}

async function reportDepths() {
  console.log('\nDepth, at width 64 and batch 4096');
  printHeader(['Layers', 'None', VARIANTS.auto.label]);
  const depths = [16, 64, 256];
  const peaks = [];
  for (const depth of depths) {
    const [plain, auto] = await compare(
      deepNetwork({ depth, width: 64, batch: 4096 }),
      [VARIANTS.plain, VARIANTS.auto],
      0,
    );
    printRow([depth, megabytes(plain.bytes), megabytes(auto.bytes)]);
    peaks.push(auto.bytes);
  }
  const exponent = Math.log(peaks.at(-1) / peaks[0]) / Math.log(depths.at(-1) / depths[0]);
  console.log(`\nThe peak grows as depth to the power ${exponent.toFixed(2)}.`);
  demand(exponent <= MOST_EXPONENT, 'growth near the square root of depth');
}

const rounds = Number(options.rounds);
const SUITES = {
  deep: () =>
    report(
      '64 dense layers of width 256, batch 2048',
      deepNetwork({ depth: 64, width: 256, batch: 2048 }),
      [VARIANTS.plain, VARIANTS.auto],
      3 * rounds,
    ),
  encoder: () =>
    report(
      '12 encoder layers of width 384, batch 8 × 256',
      encoder({ depth: 12, width: 384, heads: 12, batch: 8, length: 256 }),
      Object.values(VARIANTS),
      rounds,
    ),
  depth: reportDepths,
};
for (const [name, run] of Object.entries(SUITES)) if ((options.only ?? name) === name) await run();
