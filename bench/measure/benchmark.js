// Measures a list of rows in one host.
import { say } from '../../scripts/process.mjs';
import { EXACT_INT8, runNative } from '../../tests/support/native.js';
import { HOSTS } from '../hosts/hosts.js';
import { asTflite } from '../workloads/tflite.js';
import { measureBusy } from './busy.js';
import { measureColdStart } from './cold-start.js';
import { measure } from './measure.js';
import { countOperations } from './peak.js';

/**
 * @typedef {object} Plan
 * @property {string[]} runtimes
 * @property {Record<string, string>} checkouts the folder of each runtime that is a build of weftnn
 * @property {number[]} threadCounts
 * @property {import('./measure.js').Pace} pace
 * @property {string} [binary]
 * @property {boolean} [peak] also count each row's operations
 */

const prepared = new Map();

/** A row with its model, feeds and expected outputs, which all hosts share. */
async function workOf(row) {
  if (!prepared.has(row)) {
    const work = { ...row, ...(await row.prepare()) };
    prepared.set(row, { ...work, expected: await runNative(work.path, work.feeds, EXACT_INT8) });
  }
  return prepared.get(row);
}

/** Each measures one kind of row, and returns its entry in the report. */
const KINDS = {
  async speed(host, work, settings) {
    const runtimes = settings.runtimes.filter((runtime) => runtime !== 'litert' || work.tflite);
    const converted = runtimes.includes('litert') ? await asTflite(work) : undefined;
    const operations = settings.peak ? await countOperations(work) : undefined;
    const byThreads = await measure(host, { ...work, converted }, { ...settings, runtimes });
    return { operations, byThreads, results: byThreads.flatMap(Object.values) };
  },

  async busy(host, work, settings) {
    const machines = await measureBusy(host, work, settings);
    return { machines, results: machines.flatMap(({ one, chosen }) => [one, chosen]) };
  },

  async coldStart(host, work, settings) {
    const runtimes = settings.runtimes.filter((runtime) => runtime !== 'litert');
    return { results: await measureColdStart(host, work, { ...settings, runtimes }) };
  },

  async responsiveness(host, { path, feeds }, { binary }) {
    const results = [];
    for (const isolated of [true, false]) {
      const work = { path, feeds, binary: isolated ? binary : binary?.replace('-threads', '') };
      results.push({ isolated, ...(await host.onPage(['responsiveness', 'measure/responsiveness'], work, isolated)) });
    }
    return { results };
  },
};

/**
 * @param {string} name a host's
 * @param {import('../rows.js').Row[]} rows
 * @param {Plan} plan
 * @returns {Promise<object>} the host's report. A result with an `error` failed or was wrong
 */
export async function benchmark(name, rows, { checkouts, pace, ...plan }) {
  const runtimes = plan.runtimes.filter((runtime) => runtime in checkouts || HOSTS[name].peers.includes(runtime));
  // First, because a browser would not wait for a download or an export.
  const works = [];
  for (const row of rows) works.push(await workOf(row));
  const host = await HOSTS[name].open();
  try {
    const builds = {};
    for (const [runtime, checkout] of Object.entries(checkouts)) builds[runtime] = await host.locateBuild(checkout);
    const settings = { ...plan, ...pace, runtimes, builds };
    const measured = [];
    for (const work of works) {
      const { id, title, kind = 'speed', target, apart } = work;
      say(`${host.title}: timing ${id}`);
      measured.push({ id, title, kind, target, apart, ...(await KINDS[kind](host, work, settings)) });
    }
    return { name, title: host.title, runtimes, threadCounts: plan.threadCounts, rows: measured };
  } finally {
    await host.close();
  }
}
