// Prints the results as Markdown tables, which also read well in a terminal.

export const RUNTIME_NAMES = {
  weftnn: 'weftnn',
  web: 'onnxruntime-web',
  litert: 'LiteRT.js',
  native: 'native onnxruntime',
};

const digits = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const times = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : '');
const geometricMean = (values) => Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

export function formatTime(result) {
  if (!result) return '';
  return result.error ? 'failed' : `${digits(result.ms)} ±${(result.spread * 100).toFixed(0)}%`;
}

function printTable(title, header, lines) {
  const widths = header.map((_, column) => Math.max(...[header, ...lines].map((line) => line[column].length)));
  const format = (line) =>
    `| ${line.map((cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]))).join(' | ')} |`;
  const rule = widths.map((width, i) => (i ? `${'-'.repeat(width - 1)}:` : '-'.repeat(width)));
  console.log(['', title, '', ...[header, rule, ...lines].map(format)].join('\n'));
}

function printTimes({ threads, rows }, runtimes) {
  const peers = runtimes.includes('weftnn') ? runtimes.filter((runtime) => runtime !== 'weftnn') : [];
  const speedOver = (peer, { results }) => results[peer]?.ms / results.weftnn?.ms;
  const target = (text) => (threads === 1 && peers.includes('web') ? [text] : []);
  const lines = rows.map((row) => [
    row.title,
    ...runtimes.map((runtime) => formatTime(row.results[runtime])),
    ...peers.map((peer) => times(speedOver(peer, row))),
    ...target(`${row.target}×`),
  ]);
  const models = rows.filter(({ apart }) => !apart);
  const means = peers.map((peer) => times(geometricMean(models.map((row) => speedOver(peer, row)).filter(Boolean))));
  if (models.length > 1)
    lines.push(['geometric mean of the models', ...runtimes.map(() => ''), ...means, ...target('')]);
  printTable(
    `${threads} thread${threads > 1 ? 's' : ''}: median ms per run, ± half the interquartile range, and weftnn's speed over each peer`,
    [
      'Work',
      ...runtimes.map((runtime) => RUNTIME_NAMES[runtime]),
      ...peers.map((peer) => `over ${peer}`),
      ...target('target over web'),
    ],
    lines,
  );
}

export function printReport({ host, machine, runtimes, runs, coldStart, responsiveness, peak, sizes }) {
  const names = runtimes.map((runtime) => RUNTIME_NAMES[runtime]);
  const [first, ...others] = runs;
  const printByRow = (title, cell) => {
    const lines = first.rows.map((row, i) => [
      row.title,
      ...runtimes.map((runtime) => (row.results[runtime]?.ms ? cell(row.results[runtime], i, runtime) : '')),
    ]);
    printTable(title, ['Work', ...names], lines);
  };
  console.log(`${host} on ${machine}`);
  for (const run of runs) printTimes(run, runtimes);
  for (const { threads, rows } of others) {
    printByRow(`Speed on ${threads} threads over ${first.threads}`, ({ ms }, i, runtime) =>
      times(ms / rows[i].results[runtime].ms),
    );
  }
  const hasMemory = first.rows.some(({ results }) => Object.values(results).some(({ peakBytes }) => peakBytes));
  printByRow(
    `Load ms / first run ms${hasMemory ? ' / peak MB of the process' : ''}`,
    ({ loadMs, firstRunMs, peakBytes }) =>
      [loadMs, firstRunMs, ...(hasMemory ? [peakBytes / 1e6] : [])].map((value) => value.toFixed(0)).join(' / '),
  );
  if (coldStart) {
    const megabytes = (bytes) => (bytes ? (bytes / 1e6).toFixed(1) : '');
    const web = coldStart.find(({ runtime }) => runtime === 'web');
    printTable(
      'Cold start, from a new process or page to the first MiniLM result',
      ['Runtime', 'File', 'ms', 'over web', 'file MB', 'heap MB after load'],
      coldStart.map((entry) => [
        RUNTIME_NAMES[entry.runtime],
        entry.file,
        formatTime(entry),
        times(web?.ms / entry.ms),
        megabytes(entry.fileBytes),
        megabytes(entry.heapBytes),
      ]),
    );
  }
  if (responsiveness) {
    printTable(
      "ResNet-50 from a page, in ms: the main thread's longest stall while it loads and runs (target 50), and the slowest abort (target 100)",
      ['Page', 'longest stall', 'run', 'abort'],
      responsiveness.map(({ isolated, longestTaskMs, runMs, abortMs }) => [
        isolated ? 'isolated' : 'not isolated',
        ...[longestTaskMs, runMs, abortMs].map(digits),
      ]),
    );
  }
  if (peak) {
    const lines = first.rows
      .filter(({ operations, results }) => operations && results.weftnn?.ms)
      .map(({ title, operations, results }) => {
        const rate = operations / results.weftnn.ms / 1e6;
        return [title, digits(operations / 1e9), digits(rate), `${((100 * rate) / peak).toFixed(0)}%`];
      });
    printTable(
      `Operations in products and convolutions, beside one core's 128-bit float peak of ${digits(peak)} GFLOP/s`,
      ['Work', 'GOP', 'GOP/s', 'of peak'],
      lines,
    );
  }
  const kilobytes = (bytes) => (bytes / 1000).toFixed(0);
  printTable(
    'Engine size',
    ['Binary', 'KB', 'KB gzipped'],
    sizes.map(({ name, raw, gzip }) => [name, kilobytes(raw), kilobytes(gzip)]),
  );
}
