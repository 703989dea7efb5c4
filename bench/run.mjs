// The benchmark. `npm run bench` builds first; `node bench/run.mjs` uses dist/ as it is.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { say } from '../scripts/process.mjs';
import { mainOnCurrentNode } from '../scripts/toolchain.mjs';
import { measurePeak } from './measure/peak.js';
import { engineSizes } from './measure/sizes.js';
import { drawChart } from './report/chart.js';
import { formatTable, updateTables } from './report/markdown.js';
import { acrossHostsTables, binaryOf, hostTables, peakTable, RUNTIME_NAMES, sizesTable } from './report/report.js';

const failuresOf = (report) =>
  report.rows.flatMap(({ id, results }) =>
    results
      .filter(({ error }) => error)
      .map(({ runtime, threads = 'default', error }) => {
        return `${report.title}, ${id}, ${RUNTIME_NAMES[runtime]}, threads ${threads}: ${error}`;
      }),
  );

await mainOnCurrentNode(import.meta.url, async (args) => {
  if (args.some((arg) => arg.startsWith('--device'))) return (await import('./gpu/run.js')).benchmarkGpu(args);
  // Whatever needs the installed packages is imported late, after set-up has run.
  const { parsePlan, USAGE } = await import('./measure/plan.js');
  const { benchmark } = await import('./measure/benchmark.js');
  const { options, filters, rowsByHost, plan } = parsePlan(args);
  if (options.help) return console.log(USAGE);

  const tables = [];
  const print = (list) => {
    for (const table of list) console.log(`\n${table.title} [${table.name}]\n\n${formatTable(table)}`);
    tables.push(...list);
  };
  const machine = `${cpus()[0]?.model.trim() ?? process.arch}, ${availableParallelism()} cores`;
  const reports = [];
  const failures = [];
  for (const [host, rows] of rowsByHost) {
    try {
      const report = await benchmark(host, rows, plan);
      console.log(`\n## ${[report.title, binaryOf(report), machine].filter(Boolean).join('; ')}`);
      print(hostTables(report));
      reports.push(report);
      failures.push(...failuresOf(report));
    } catch (error) {
      // A browser that is missing must not cost the figures of the other hosts.
      failures.push(`${host}: ${error.message}`);
    }
  }
  if (reports.length > 0) {
    if (reports.length > 1) print(acrossHostsTables(reports));
    if (options.peak) print([peakTable(reports[0], measurePeak())]);
    const sizes = filters.length === 0 ? engineSizes() : undefined;
    if (sizes) print([sizesTable(sizes)]);
    if (options.json) writeFileSync(options.json, `${JSON.stringify({ machine, reports, sizes }, null, 2)}\n`);
    if (options.chart) writeFileSync(options.chart, drawChart(reports[0]));
    if (options.update) updateTables(options.update, tables);
  }
  for (const failure of failures) say(failure);
  return failures.length > 0 ? 1 : 0;
});
