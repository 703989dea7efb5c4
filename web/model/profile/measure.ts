// Runs a model under watch, and sums up its operators' calls.

import { classOf, describe, invalid } from '../../base/error.js';
import { copyFeeds } from '../../base/feeds.js';
import { checkChoice, checkFlag, checkInteger, checkRecord } from '../../base/options.js';
import { abortable } from '../../base/queue.js';
import type { Feeds, OperatorCall } from '../../base/types.js';
import type { ModelBackend } from '../backend.js';
import { measureBackward } from './backward.js';
import { NodeCosts } from './costs.js';
import { Profile } from './profile.js';
import { formatTypes } from './text.js';
import type { ProfileOptions, ProfileRow, ProfileSort } from './types.js';

// A loop may call operators without end.
const MOST_CALLS = 100_000;

const ORDERS: Record<ProfileSort, (a: ProfileRow, b: ProfileRow) => number> = {
  time: (a, b) => b.ms - a.ms,
  calls: (a, b) => b.calls - a.calls,
  bytes: (a, b) => b.peakBytes - a.peakBytes,
  name: (a, b) => (a.name ?? a.op).localeCompare(b.name ?? b.op, 'en', { numeric: true }),
  order: () => 0,
};

const fullName = ({ parents, name }: OperatorCall): string => [...parents, name].join(' > ');

function predicateOf(filter: ProfileOptions['filter']): (call: OperatorCall) => boolean {
  if (filter === undefined) return () => true;
  if (typeof filter === 'function') return filter;
  const isText = typeof filter === 'string';
  if (!isText && classOf(filter) !== 'RegExp') {
    throw invalid(`filter is ${describe(filter)}: expected a string, a RegExp or a function`);
  }
  // Unlike test(), search() keeps no position from one call to the next.
  const matches = (text: string): boolean =>
    isText ? text.toLowerCase().includes(filter.toLowerCase()) : text.search(filter) >= 0;
  return (call) => matches(call.op) || matches(fullName(call));
}

function emptyRow(labels: Pick<ProfileRow, 'op' | 'name' | 'inputs'>): ProfileRow {
  return { ...labels, calls: 0, ms: 0, share: 0, peakBytes: 0, allocations: 0, poolHits: 0 };
}

function addCall(row: ProfileRow, call: OperatorCall, baseBytes: number): void {
  row.calls++;
  row.ms += call.ms;
  row.peakBytes = Math.max(row.peakBytes, call.peakBytes - baseBytes);
  row.allocations += call.allocations;
  row.poolHits += call.poolHits;
}

function rowOf(rows: Map<string, ProfileRow>, key: string, labels: Parameters<typeof emptyRow>[0]): ProfileRow {
  if (!rows.has(key)) rows.set(key, emptyRow(labels));
  return rows.get(key) as ProfileRow;
}

export async function measure(model: ModelBackend, given: Feeds, options: ProfileOptions): Promise<Profile> {
  const { runs = 5, warmup = 2, byShape, sort = 'time', outputs, threads, signal } = checkRecord(options, 'options');
  const total = checkInteger(runs, 'runs', 1) + checkInteger(warmup, 'warmup', 0);
  checkChoice(sort, 'sort', Object.keys(ORDERS));
  const backward = checkFlag(options.backward ?? false, 'backward');
  const accepts = predicateOf(options.filter);
  // The caller may reuse the feeds at once, but every run needs them.
  const feeds = copyFeeds(given, 'feeds', 'input');

  const all = emptyRow({ op: '' });
  const operators = new Map<string, ProfileRow>();
  const nodes = new Map<string, ProfileRow>();
  const calls: OperatorCall[] = [];
  const runMs: number[] = [];
  const costs = new NodeCosts();
  let droppedCalls = 0;
  let baseBytes = 0;
  const listener = (call: OperatorCall, key: string): void => {
    addCall(all, call, baseBytes);
    costs.add(call, key);
    if (!accepts(call)) return;
    const { op } = call;
    const shape = byShape ? { inputs: formatTypes(call.inputs) } : {};
    addCall(rowOf(operators, `${op} ${shape.inputs}`, { op, ...shape }), call, baseBytes);
    addCall(rowOf(nodes, `${key} ${shape.inputs}`, { op, name: fullName(call), ...shape }), call, baseBytes);
    if (runMs.length < runs - 1) return;
    if (calls.length < MOST_CALLS) calls.push(call);
    else droppedCalls++;
  };

  for (let done = 0; done < total; done++) {
    // The feeds of runs that wait before this one are not the model's own memory.
    baseBytes = await (signal ? abortable(model.settledBytes(), signal) : model.settledBytes());
    const before = all.ms;
    await model.run(feeds, { outputs, threads, signal, listener: done < warmup ? undefined : listener });
    if (done >= warmup) runMs.push(all.ms - before);
    options.onProgress?.({ done: done + 1, total });
  }

  const mean = (row: ProfileRow): ProfileRow => ({
    ...row,
    calls: row.calls / runs,
    ms: row.ms / runs,
    share: all.ms > 0 ? row.ms / all.ms : 0,
    allocations: row.allocations / runs,
    poolHits: row.poolHits / runs,
  });
  const sorted = (rows: Map<string, ProfileRow>): ProfileRow[] => [...rows.values()].map(mean).sort(ORDERS[sort]);
  const { ms, peakBytes, allocations, poolHits } = mean(all);
  const rows = { operators: sorted(operators), nodes: sorted(nodes), calls, droppedCalls };
  const costGraph = costs.costGraph(await model.costUnits(), feeds, runMs);
  if (backward) await measureBackward(model, costGraph, feeds, { runs, warmup, threads, signal });
  return new Profile({ runMs, ms, baseBytes, peakBytes, allocations, poolHits, costGraph, ...rows });
}
