// Arranges the results as tables.

export const RUNTIME_NAMES = {
  weftnn: 'weftnn',
  other: 'the other build',
  web: 'onnxruntime-web',
  litert: 'LiteRT.js',
  native: 'native onnxruntime',
};

const digits = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const times = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : '');
const geometricMean = (values) => Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
const threadsTitle = (threads) => `${threads} thread${threads > 1 ? 's' : ''}`;

export const rowsOf = ({ rows }, kind) => rows.filter((row) => row.kind === kind);
const peersOf = ({ runtimes }) => (runtimes.includes('weftnn') ? runtimes.filter((name) => name !== 'weftnn') : []);
const namesOf = ({ runtimes }) => runtimes.map((runtime) => RUNTIME_NAMES[runtime]);
const speedOver = (peer, results) => results[peer]?.ms / results.weftnn?.ms;

/** The engine binary that weftnn took in a host. */
export const binaryOf = ({ rows }) =>
  rows.flatMap(({ results }) => results).find(({ runtime, binary }) => runtime === 'weftnn' && binary)?.binary ?? '';

function formatTime(result) {
  if (!result) return '';
  return result.error ? 'failed' : `${digits(result.ms)} ±${(result.spread * 100).toFixed(0)}%`;
}

/** The models and their mean, and then the rows that stand apart. */
function timesTable(report, run) {
  const { runtimes, threadCounts } = report;
  const peers = peersOf(report);
  const target = (text) => (threadCounts[run] === 1 && peers.includes('web') ? [text] : []);
  const lineOf = (row) => [
    row.title,
    ...runtimes.map((runtime) => formatTime(row.byThreads[run][runtime])),
    ...peers.map((peer) => times(speedOver(peer, row.byThreads[run]))),
    ...target(row.target ? `${row.target}×` : ''),
  ];
  const { models = [], apart = [] } = Object.groupBy(rowsOf(report, 'speed'), (row) =>
    row.apart ? 'apart' : 'models',
  );
  const meanOver = (peer) => geometricMean(models.map((row) => speedOver(peer, row.byThreads[run])).filter(Boolean));
  const mean = ['**Geometric mean of the models**', ...runtimes.map(() => ''), ...peers.map(meanOver).map(times)];
  const hasMean = models.length > 1 && peers.length > 0;
  return {
    name: [report.name, ...peers, threadCounts[run]].join('-'),
    title: `${threadsTitle(threadCounts[run])}: median ms per run, ± half the interquartile range, and weftnn's speed over each peer`,
    header: ['Work', ...namesOf(report), ...peers.map((peer) => `over ${peer}`), ...target('target')],
    lines: [...models.map(lineOf), ...(hasMean ? [[...mean, ...target('')]] : []), ...apart.map(lineOf)],
  };
}

/** A table with a column for each runtime. `cell` gets its result at each thread count. */
function runtimesTable(report, name, title, cell) {
  const lines = rowsOf(report, 'speed').map(({ title: work, byThreads }) => [
    work,
    ...report.runtimes.map((runtime) => (byThreads[0][runtime]?.ms ? cell(byThreads.map((all) => all[runtime])) : '')),
  ]);
  return {
    name: [report.name, ...peersOf(report), name].join('-'),
    title,
    header: ['Work', ...namesOf(report)],
    lines,
  };
}

function gainTable(report, run) {
  const [first, threads] = [report.threadCounts[0], report.threadCounts[run]];
  const title = `Speed on ${threadsTitle(threads)} over ${first}`;
  return runtimesTable(report, `gain-${threads}`, title, (results) => times(results[0].ms / results[run].ms));
}

function loadTable(report) {
  const title = 'Load ms / first run ms, and where a runtime has a process of its own, / its peak MB';
  return runtimesTable(report, 'load', title, ([{ loadMs, firstRunMs, peakBytes }]) =>
    [loadMs, firstRunMs, ...(peakBytes ? [peakBytes / 1e6] : [])].map((value) => value.toFixed(0)).join(' / '),
  );
}

function busyTable(report) {
  return {
    name: `${report.name}-busy`,
    title: "ms per run on weftnn's default threads, and that over the time on one thread (target: at most 1.1)",
    header: ['Work', 'Machine', 'one thread', 'default', 'time over one thread'],
    lines: rowsOf(report, 'busy').flatMap(({ title, machines }) =>
      machines.map(({ machine, runtime, one, chosen }) => [
        runtime === 'weftnn' ? title : `${title}, ${RUNTIME_NAMES[runtime]}`,
        machine,
        formatTime(one),
        formatTime(chosen),
        times(chosen.ms / one.ms),
      ]),
    ),
  };
}

function coldStartTable(report) {
  const megabytes = (bytes) => (bytes ? (bytes / 1e6).toFixed(1) : '');
  const entries = rowsOf(report, 'coldStart').flatMap(({ results }) => results);
  const web = entries.find(({ runtime }) => runtime === 'web');
  return {
    name: `${report.name}-cold-start`,
    title: 'Cold start, from a new process, page or worker to the first MiniLM result',
    header: ['Runtime', 'File', 'ms', 'over web', 'file MB', 'heap MB after load'],
    lines: entries.map((entry) => [
      RUNTIME_NAMES[entry.runtime],
      entry.file,
      formatTime(entry),
      times(web?.ms / entry.ms),
      megabytes(entry.fileBytes),
      megabytes(entry.heapBytes),
    ]),
  };
}

function responsivenessTable(report) {
  return {
    name: `${report.name}-responsiveness`,
    title:
      "ResNet-50 from a page, in ms: the main thread's longest stall while it loads and runs (target 50), and the slowest abort (target 100)",
    header: ['Page', 'longest stall', 'run', 'abort'],
    lines: rowsOf(report, 'responsiveness')
      .flatMap(({ results }) => results)
      .map(({ isolated, longestTaskMs, runMs, abortMs }) => [
        isolated ? 'isolated' : 'not isolated',
        ...[longestTaskMs, runMs, abortMs].map(digits),
      ]),
  };
}

/** @returns {import('./markdown.js').Table[]} one host's */
export function hostTables(report) {
  const runs = [...report.threadCounts.keys()];
  return [
    ...runs.map((run) => timesTable(report, run)),
    ...runs.slice(1).map((run) => gainTable(report, run)),
    ...[loadTable, busyTable, coldStartTable, responsivenessTable].map((tableOf) => tableOf(report)),
  ].filter(({ lines }) => lines.length > 0);
}

/** A line for each host, and a column for each row that all of them ran, at the first thread count. */
export function acrossHostsTables(reports) {
  const find = (report, id) => report.rows.find((row) => row.id === id);
  const shared = rowsOf(reports.at(-1), 'speed').filter(({ id }) => reports.every((report) => find(report, id)));
  const table = (name, title, cell) => ({
    name,
    title: `${title}, on ${threadsTitle(reports[0].threadCounts[0])}`,
    header: ['Host', 'Binary', ...shared.map((row) => row.title)],
    lines: reports.map((report) => [
      report.title,
      binaryOf(report),
      ...shared.map(({ id }) => cell(find(report, id).byThreads[0])),
    ]),
  });
  if (shared.length === 0) return [];
  return [
    ...[...new Set(reports.flatMap(peersOf))].map((peer) =>
      table(`hosts-${peer}`, `weftnn's speed over ${RUNTIME_NAMES[peer]} in each host`, (results) =>
        times(speedOver(peer, results)),
      ),
    ),
    table('hosts-ms', "weftnn's ms per run in each host", ({ weftnn }) => formatTime(weftnn)),
  ];
}

/** @param {number} peak GFLOP/s */
export function peakTable(report, peak) {
  return {
    name: 'peak',
    title: `Operations in products and convolutions, beside one core's 128-bit float peak of ${digits(peak)} GFLOP/s`,
    header: ['Work', 'GOP', 'GOP/s', 'of peak'],
    lines: rowsOf(report, 'speed')
      .filter(({ operations, byThreads }) => operations && byThreads[0].weftnn?.ms)
      .map(({ title, operations, byThreads }) => {
        const rate = operations / byThreads[0].weftnn.ms / 1e6;
        return [title, digits(operations / 1e9), digits(rate), `${((100 * rate) / peak).toFixed(0)}%`];
      }),
  };
}

export function sizesTable(sizes) {
  const kilobytes = (bytes) => (bytes / 1000).toFixed(0);
  return {
    name: 'sizes',
    title: 'Engine size',
    header: ['Binary', 'KB', 'KB gzipped'],
    lines: sizes.map(({ name, raw, gzip }) => [name, kilobytes(raw), kilobytes(gzip)]),
  };
}
