// Draws each runtime's speed over onnxruntime-web as bars.
import { RUNTIME_NAMES, rowsOf } from './report.js';

const COLOURS = { weftnn: '#0b7285', other: '#74c0c9', litert: '#e8a33d', native: '#b8c0c8' };
const LEFT = 300;
const WIDTH = 830;
const BAR = 12;
// One row far ahead must not flatten the others; its bar is cut off, and its label still tells.
const MOST_SHOWN = 5;

export function drawChart(report) {
  const { title: host, runtimes } = report;
  const [threads] = report.threadCounts;
  const rows = rowsOf(report, 'speed');
  const shown = runtimes.filter((runtime) => runtime !== 'web');
  const x = (ratio) => (LEFT + (Math.min(ratio, MOST_SHOWN) / MOST_SHOWN) * (WIDTH - LEFT - 60)).toFixed(1);
  const rowHeight = shown.length * BAR + 10;
  const top = 58;
  const bottom = top + rows.length * rowHeight;
  const bars = rows.flatMap(({ title, byThreads: [results] }, row) => {
    const y = top + row * rowHeight;
    const label = `<text x="${LEFT - 8}" y="${y + (shown.length * BAR) / 2 + 4}" text-anchor="end">${title}</text>`;
    const bar = (runtime, i) => {
      const ratio = results.web?.ms / results[runtime]?.ms;
      if (!ratio) return [];
      return [
        `<path d="M${LEFT} ${y + i * BAR}H${x(ratio)}v${BAR - 1}H${LEFT}z" fill="${COLOURS[runtime]}"/>`,
        `<text x="${x(ratio)}" dx="4" y="${y + i * BAR + 9.5}" font-size="10">${ratio.toFixed(1)}×</text>`,
      ];
    };
    return [label, ...shown.flatMap(bar)];
  });
  const legend = shown.map(
    (runtime, i) =>
      `<path d="M${LEFT + i * 110} 32h12v12h-12z" fill="${COLOURS[runtime]}"/><text x="${LEFT + i * 110 + 17}" y="42">${RUNTIME_NAMES[runtime]}</text>`,
  );
  const title = `Speed over onnxruntime-web: ${host}, ${threads} thread${threads > 1 ? 's' : ''}`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 20}" font-family="sans-serif" font-size="12" fill="#212529">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    `<text x="${LEFT}" y="20" font-size="14" font-weight="bold">${title}</text>`,
    ...legend,
    ...bars,
    `<path d="M${x(1)} ${top - 4}V${bottom}" stroke="#212529" stroke-dasharray="3"/>`,
    `<text x="${x(1)}" y="${bottom + 13}" text-anchor="middle">onnxruntime-web</text>`,
    '</svg>\n',
  ].join('\n');
}
