// The benchmark. `npm run bench` builds first; `node bench/run.mjs` uses dist/ as it is.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { say } from '../scripts/process.mjs';
import { mainOnCurrentNode } from '../scripts/toolchain.mjs';

const USAGE = `usage: npm run bench -- [FILTER...] [options]
  FILTER            a row, a group of rows, or a regular expression for the rows' names
  --threads 1,2     thread counts (default 1,2; with --quick, 1)
  --binary NAME     relaxed-threads, relaxed, plain-threads or plain (default: as weftnn chooses)
  --runtimes LIST   some of weftnn, web, and native (in Node) or litert (in Chromium)
  --browser         run in Chromium
  --quick           fewer and shorter turns, and no cold start
  --json FILE       also save the results
  --chart FILE      also draw the first thread count's speeds, as SVG`;

const OPTIONS = {
  threads: { type: 'string' },
  binary: { type: 'string' },
  runtimes: { type: 'string' },
  browser: { type: 'boolean' },
  quick: { type: 'boolean' },
  json: { type: 'string' },
  chart: { type: 'string' },
  help: { type: 'boolean' },
};

const THOROUGH = { rounds: 7, turnMs: 150, warmUpMs: 500 };
const QUICK = { rounds: 3, turnMs: 80, warmUpMs: 250 };

/**
 * @param {object} host where the contestants run
 * @param {object[]} rows
 * @param {Record<string, any>} options the command line's
 * @returns {Promise<number>} the exit status
 */
async function benchmark(host, rows, options) {
  const { EXACT_INT8, runNative } = await import('../tests/support/native.js');
  const { measure, measureColdStart } = await import('./measure.js');
  const { printReport, RUNTIME_NAMES } = await import('./report.js');
  const { engineSizes } = await import('./sizes.js');
  const { countOperations, measurePeak } = await import('./peak.js');
  const { drawChart } = await import('./chart.js');
  const { asTflite } = await import('./tflite.js');

  const runtimes = options.runtimes?.split(',') ?? host.runtimes;
  if (!runtimes.every((runtime) => host.runtimes.includes(runtime)))
    throw new Error(`--runtimes takes ${host.runtimes.join(', ')}`);
  const threadCounts = (options.threads ?? (options.quick ? '1' : '1,2')).split(',').map(Number);
  if (!threadCounts.every((count) => Number.isInteger(count) && count > 0))
    throw new Error('--threads takes whole numbers, such as 1,2');

  const pace = options.quick ? QUICK : THOROUGH;
  const runs = threadCounts.map((threads) => ({ threads, rows: [] }));
  const failures = [];
  const withPeak = !options.quick && !options.browser && threadCounts[0] === 1;
  let coldStart;
  let responsiveness;
  for (const { prepare, ...row } of rows) {
    const work = { ...row, ...(await prepare()) };
    work.expected = await runNative(work.path, work.feeds, EXACT_INT8);
    if (row.tflite && runtimes.includes('litert')) work.tflite = await asTflite(work);
    const settings = {
      ...pace,
      binary: options.binary,
      runtimes: runtimes.filter((name) => name !== 'litert' || row.tflite),
    };
    if (withPeak) row.operations = await countOperations(work);
    say(`timing ${row.title}`);
    const failuresBefore = failures.length;
    const measured = await measure(host, work, { ...settings, threadCounts });
    for (const [i, run] of runs.entries()) {
      const results = measured[i];
      run.rows.push({ ...row, results });
      for (const [runtime, { error }] of Object.entries(results)) {
        if (error) failures.push(`${row.title}, ${RUNTIME_NAMES[runtime]}, threads ${run.threads}: ${error}`);
      }
    }
    if (row.id === 'resnet50' && runtimes.includes('weftnn') && failures.length === failuresBefore) {
      responsiveness = await host.responsiveness?.(work, options.binary);
    }
    if (row.id === 'minilm-float' && !options.quick && failures.length === failuresBefore) {
      coldStart = await measureColdStart(host, work, { ...settings, rounds: 5 });
    }
  }

  const machine = `${cpus()[0]?.model.trim() ?? process.arch}, ${availableParallelism()} cores`;
  const report = {
    host: host.title,
    machine,
    binary: options.binary,
    runtimes,
    runs,
    coldStart,
    responsiveness,
    peak: withPeak ? measurePeak() : undefined,
    sizes: engineSizes({ peers: !options.quick }),
  };
  printReport(report);
  if (options.json) writeFileSync(options.json, `${JSON.stringify(report, null, 2)}\n`);
  if (options.chart) writeFileSync(options.chart, drawChart(report));
  for (const failure of failures) say(failure);
  return failures.length > 0 ? 1 : 0;
}

await mainOnCurrentNode(import.meta.url, async (args) => {
  const { values: options, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  // Whatever needs the installed packages is imported late, after set-up has run.
  const { ROWS, selectRows } = await import('./rows.js');
  const rows = selectRows(positionals);
  if (options.help || rows.length === 0) {
    console.log(`${USAGE}\nrows: ${ROWS.map(({ id }) => id).join(' ')}`);
    return options.help ? 0 : 1;
  }
  const host = options.browser
    ? await (await import('./browser-host.js')).openBrowserHost()
    : (await import('./node-host.js')).nodeHost;
  try {
    return await benchmark(host, rows, options);
  } finally {
    await host.close();
  }
});
