// How time grows with a graph and with a batch, and whether memory stays flat in long use.
//   node bench/reliability.mjs [soak] [batch] [graphs]
import { join } from 'node:path';
import { say } from '../scripts/process.mjs';
import { findChromium, NO_CHROMIUM } from '../scripts/setup/chromium.mjs';
import { mainOnCurrentNode } from '../scripts/toolchain.mjs';
import { largeGraph, SHAPE_NAMES } from '../tests/reliability/large-graphs.js';
import { printHeader, printRow } from './report/table.js';
import { soak } from './workloads/soak.js';

// Ten times the work may take this many times as long. Caches make it more than 10, and a quadratic step makes it 100.
const MOST_GROWTH = 25;
// Shorter times are mostly noise.
const LEAST_MS = 5;
const FORMATS = ['onnx', 'weft', 'json'];
const ONE = { threads: 1 };

/** @type {string[]} */
const failures = [];

/** @param {() => Promise<unknown>} action */
async function time(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/**
 * @param {string} what
 * @param {number} small
 * @param {number} large milliseconds for ten times the work
 */
function growth(what, small, large) {
  if (large > MOST_GROWTH * Math.max(small, LEAST_MS)) failures.push(`${what} grows faster than linearly`);
  return `${small.toFixed(small < 10 ? 1 : 0)}, ${large.toFixed(0)}`;
}

/**
 * @param {typeof import('weftnn')} weftnn
 * @param {{ bytes: Uint8Array, feeds: object }} graph in JSON
 * @param {string[]} formats
 */
async function timeGraph({ load }, { bytes, feeds }, formats) {
  const files = { json: bytes };
  if (formats.length > 1) {
    const source = await load(bytes, { ...ONE, optimize: false });
    for (const format of formats) files[format] ??= await source.save({ format });
    await source.dispose();
  }
  const times = {};
  for (const format of formats) {
    let model;
    const loading = await time(async () => (model = await load(files[format], ONE)));
    times[format] = { load: loading, plan: await time(() => model.plan()), run: await time(() => model.run(feeds)) };
    await model.dispose();
  }
  return times;
}

/** @param {typeof import('weftnn')} weftnn */
async function graphs(weftnn) {
  printHeader(['Graph', 'Nodes', 'Format', 'Load, ms', 'Plan, ms', 'Run, ms']);
  // So that the first size does not pay for V8's compiler.
  await timeGraph(weftnn, largeGraph('wide', 5000), FORMATS);
  for (const name of SHAPE_NAMES) {
    const [count, formats] = ['chain', 'wide'].includes(name) ? [10_000, FORMATS] : [3000, ['json']];
    const small = await timeGraph(weftnn, largeGraph(name, count), formats);
    const large = await timeGraph(weftnn, largeGraph(name, 10 * count), formats);
    for (const format of formats) {
      const cell = (step) => growth(`${name}, ${format}: ${step}`, small[format][step], large[format][step]);
      printRow([name, `${count}, ${10 * count}`, format, ...['load', 'plan', 'run'].map(cell)]);
    }
  }
}

/** @param {typeof import('weftnn')} weftnn */
async function batch({ load }) {
  const { ensureModel } = await import('../tests/models/catalog.js');
  const { encoderFeeds } = await import('../tests/models/feeds.js');
  const { rng } = await import('../tests/support/random.js');
  const { summarize } = await import('./measure/measure.js');
  const models = [
    ['minilm', 2, (dir, size) => encoderFeeds(dir, size, 128)],
    ['mobilenetv2', 1, (_, size) => ({ pixels: rng(1).tensor([size, 3, 224, 224]) })],
  ];
  printHeader(['Model', 'Batches', 'ms']);
  for (const [name, usual, feedsOf] of models) {
    const dir = await ensureModel(name);
    const model = await load(join(dir, 'model.onnx'), ONE);
    const entries = [usual, 10 * usual].map((size) => ({ feeds: feedsOf(dir, size), samples: [] }));
    for (let round = 0; round < 4; round++) {
      for (const { feeds, samples } of entries) samples.push(await time(() => model.run(feeds)));
    }
    await model.dispose();
    const [small, large] = entries.map(({ samples }) => summarize(samples.slice(1)).ms);
    printRow([name, `${usual}, ${10 * usual}`, growth(`${name}'s run`, small, large)]);
  }
}

/** An embedding table of 128 KiB, and attention over what it gives. */
async function soakModel() {
  const { build, op } = await import('../tests/passes/expressions.js');
  const random = (await import('../tests/support/random.js')).rng(1);
  const x = op.Gather(random.tensor([1024, 32]), 'ids');
  const scores = op.MatMul(op.MatMul(x, random.tensor([32, 32])), op.Transpose(x, { perm: [0, 2, 1] }));
  const y = op.LayerNormalization(op.Add(op.MatMul(op.Softmax(scores), x), x), random.tensor([32]));
  return build(y, { ids: { dtype: 'int32', shape: ['batch', 'length'] } }).bytes;
}

/** @param {Uint8Array} bytes */
async function soakInChromium(bytes) {
  const { launchChromium, serve } = await import('../tests/support/browser.js');
  const browser = await launchChromium();
  const site = await serve({ folders: ['dist', 'bench'], routes: { '/model.onnx': bytes }, isolated: true });
  try {
    const page = await browser.newPage();
    await page.goto(site.url);
    return await page.evaluate(async () => {
      const [weftnn, bench, response] = await Promise.all([
        import('/dist/index.js'),
        import('/bench/workloads/soak.js'),
        fetch('/model.onnx'),
      ]);
      return bench.soak(weftnn, await response.bytes());
    });
  } finally {
    await browser.close();
    await site.close();
  }
}

/** @param {typeof import('weftnn')} weftnn */
async function soaks(weftnn) {
  const bytes = await soakModel();
  const hosts = { Node: () => soak(weftnn, bytes) };
  if (findChromium()) hosts.Chromium = () => soakInChromium(bytes);
  else say(`skipping the browser: ${NO_CHROMIUM}`);
  printHeader(['Bytes after a tenth, and at the end', 'Host', 'Heap', 'Live']);
  for (const [host, run] of Object.entries(hosts)) {
    for (const [what, { count, early, late }] of Object.entries(await run())) {
      const fields = ['heapBytes', 'liveBytes'];
      printRow([`${count} ${what}`, host, ...fields.map((field) => `${early[field]}, ${late[field]}`)]);
      if (fields.some((field) => late[field] > early[field])) failures.push(`memory grows over ${what} in ${host}`);
    }
  }
}

// The soak comes first, while the heap is small enough for a leak to make it grow.
const PARTS = { soak: soaks, batch, graphs };

await mainOnCurrentNode(import.meta.url, async (args) => {
  if (!args.every((name) => name in PARTS)) throw new Error(`expected some of: ${Object.keys(PARTS).join(' ')}`);
  const weftnn = await import('weftnn');
  for (const [name, part] of Object.entries(PARTS)) {
    if (args.length === 0 || args.includes(name)) await part(weftnn);
  }
  for (const failure of failures) say(failure);
  return failures.length > 0 ? 1 : 0;
});
