import { describe, invalid } from '../../base/error.js';
import { checkInteger, checkRecord } from '../../base/options.js';
import type { OperatorCall } from '../../base/types.js';
import type { CostGraph } from './cost-graph.js';
import { formatBytes, formatTable, formatTypes } from './text.js';
import type { ChromeTrace, ProfileRow, TableOptions } from './types.js';

/** @internal */
export type ProfileData = Omit<Profile, 'table' | 'chromeTrace'>;

const formatCount = (count: number): string => String(Number(count.toFixed(1)));

/** Where a run's time and memory go. The totals cover every operator, whatever the filter. */
export class Profile {
  /** The time of each measured run, without the copying of feeds and results. */
  declare readonly runMs: number[];
  /** Their mean. */
  declare readonly ms: number;
  /** What the engine held before the run, which is mostly weights, and the most that the run added to that. */
  declare readonly baseBytes: number;
  declare readonly peakBytes: number;
  /** Buffers that a run took from the heap, and from the pool, on average. */
  declare readonly allocations: number;
  declare readonly poolHits: number;
  declare readonly operators: ProfileRow[];
  declare readonly nodes: ProfileRow[];
  /** Those of the last run, in the order in which they ended: at most 100,000, and then how many more there were. */
  declare readonly calls: OperatorCall[];
  declare readonly droppedCalls: number;
  /** What `partition` cuts into stages. It has a node for each input and each fusion, whatever the filter. */
  declare readonly costGraph: CostGraph;

  /** @internal */
  constructor(data: ProfileData) {
    Object.assign(this, data);
  }

  table(options: TableOptions = {}): string {
    const { by = 'operator', limit } = checkRecord(options, 'options');
    if (by !== 'operator' && by !== 'node') throw invalid(`by is ${describe(by)}: expected "operator" or "node"`);
    const all = by === 'node' ? this.nodes : this.operators;
    const rows = limit === undefined ? all : all.slice(0, checkInteger(limit, 'limit', 0));
    const labels = (['op', 'name', 'inputs'] as const).filter((key) => key === 'op' || all[0]?.[key] !== undefined);
    const cells = rows.map((row) => [
      row.ms.toFixed(3),
      `${(100 * row.share).toFixed(1)}%`,
      formatCount(row.calls),
      formatBytes(row.peakBytes),
      formatCount(row.allocations),
      formatCount(row.poolHits),
      ...labels.map((key) => row[key] ?? ''),
    ]);
    const titles = labels.map((key) => ({ op: 'operator', name: 'node', inputs: 'inputs' })[key]);
    const lines = [
      formatTable([['ms', 'share', 'calls', 'peak', 'allocs', 'pool hits', ...titles], ...cells], 'rrrrrrlll'),
    ];
    if (rows.length < all.length) lines.push(`and ${all.length - rows.length} more`);
    const time = `${this.ms.toFixed(3)} ms a run (mean of ${this.runMs.length})`;
    const memory = `peak ${formatBytes(this.peakBytes)} over ${formatBytes(this.baseBytes)} held before`;
    const buffers = `${formatCount(this.allocations)} allocations, ${formatCount(this.poolHits)} pool hits`;
    return [...lines, '', `${time}; ${memory}; ${buffers}`].join('\n');
  }

  /** The last run. */
  chromeTrace(): ChromeTrace {
    // Viewers nest a call inside the one before it, so a node must come before those of its subgraphs.
    const calls = this.calls.toSorted((a, b) => a.startMs - b.startMs || a.parents.length - b.parents.length);
    const traceEvents = calls.flatMap(({ op, name, inputs, outputs, startMs, totalMs, peakBytes }) => {
      const at = { ts: startMs * 1000, pid: 1, tid: 1 };
      const args = { node: name, inputs: formatTypes(inputs), outputs: formatTypes(outputs) };
      return [
        { name: op, cat: 'operator', ph: 'X', ...at, dur: totalMs * 1000, args },
        { name: 'memory', ph: 'C', ...at, args: { bytes: Math.max(peakBytes - this.baseBytes, 0) } },
      ];
    });
    return { displayTimeUnit: 'ms', traceEvents };
  }
}
