// Plans PipeDream's public profiles: node bench/partition.mjs FOLDER
// If the folder's README.md has a table of the best plans at 2, 4 and 8 stages, the plans must equal it.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { formatProfile, parseProfile, partition } from 'weftnn/pipeline';
import { printHeader, printRow } from './report/table.js';

const STAGES = [2, 4, 8, 16];
const MOST_SECONDS = 5;
const MOST_GAP = 0.02;
// The table has two decimals.
const ROUNDING = 0.00501;

/**
 * @param {string} folder
 * @returns {Map<string, number[][]>} by profile and then as STAGES: the optimum, or the two ends of its range
 */
function readOptima(folder) {
  const path = join(folder, 'README.md');
  const rows = (existsSync(path) ? readFileSync(path, 'utf8') : '').split('\n').map((line) => line.split('|'));
  const ranges = (/** @type {string[]} */ cells) => cells.map((cell) => cell.split('–').map(Number));
  return new Map(
    rows.filter((cells) => cells.length === 8).map((cells) => [cells[1].trim(), ranges(cells.slice(4, 7))]),
  );
}

/**
 * @param {import('weftnn/pipeline').Plan} plan
 * @param {number} seconds
 * @param {number[]} [range]
 * @returns {string | undefined} what falls short
 */
function faultOf({ bottleneckMs, gap }, seconds, range) {
  if (range && !(bottleneckMs >= range[0] - ROUNDING && bottleneckMs <= Math.max(...range) + ROUNDING)) {
    return `${bottleneckMs} ms, but the best is ${range.join(' to ')}`;
  }
  if (gap > MOST_GAP) return `${100 * gap}% above the lower bound`;
  return seconds > MOST_SECONDS ? `took ${seconds} s` : undefined;
}

const [folder] = process.argv.slice(2);
const files = folder && existsSync(folder) ? readdirSync(folder).filter((file) => file.endsWith('.txt')) : [];
if (files.length === 0) {
  console.error('Usage: npm run bench:partition -- FOLDER, which holds profiles named *.txt');
  process.exit(2);
}

const optima = readOptima(folder);
/** @type {string[]} */
const faults = [];
let compared = 0;
printHeader(['Profile', 'Nodes', ...STAGES.map((stages) => `${stages} stages`), 'Longest search']);
for (const file of files) {
  const name = basename(file, '.txt');
  const graph = await parseProfile(readFileSync(join(folder, file)));
  if (!isDeepStrictEqual(await parseProfile(formatProfile(graph)), graph)) faults.push(`${name} does not round-trip`);
  const cells = [];
  let longest = 0;
  for (const [column, stages] of STAGES.entries()) {
    const start = performance.now();
    const plan = await partition(graph, { stages });
    const seconds = (performance.now() - start) / 1000;
    const range = optima.get(name)?.[column];
    const fault = faultOf(plan, seconds, range);
    if (fault) faults.push(`${name} in ${stages} stages: ${fault}`);
    if (range) compared++;
    longest = Math.max(longest, seconds);
    cells.push(`${plan.bottleneckMs.toFixed(2)}${plan.exact ? '' : ` (${(100 * plan.gap).toFixed(3)}%)`}`);
  }
  printRow([name, graph.nodes.length, ...cells, `${longest.toFixed(2)} s`]);
}
console.log(`\nMilliseconds of the slowest stage, with the gap to the lower bound unless it is proved the least.`);
console.log(`${compared} plans were compared with known optima. ${faults.length} faults.\n${faults.join('\n')}`);
process.exitCode = faults.length > 0 ? 1 : 0;
