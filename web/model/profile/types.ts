import type { OperatorCall } from '../../base/types.js';

/** An operator or a node. The figures are means over the runs, and leave out what ran in its subgraphs. */
export interface ProfileRow {
  op: string;
  /** For a node: its name, after those of its parents. */
  name?: string;
  /** With `byShape`: the types of the inputs. */
  inputs?: string;
  calls: number;
  ms: number;
  /** Its part of the time of all operators, from 0 to 1. */
  share: number;
  /** The most that the run held during any of its calls. */
  peakBytes: number;
  allocations: number;
  poolHits: number;
}

export type ProfileSort = 'time' | 'calls' | 'bytes' | 'name' | 'order';

export interface ProfileOptions {
  /** Runs that are measured. By default 5. */
  runs?: number;
  /** Runs before those, in which the host compiles the kernels and the pool fills. By default 2. */
  warmup?: number;
  /** Also times the backward pass of each node of `costGraph` that has a derivative. */
  backward?: boolean;
  /** Splits each row by the types of its inputs. */
  byShape?: boolean;
  /** Keeps the calls whose operator or name contains the text (in any case) or matches, or that the function accepts. */
  filter?: string | RegExp | ((call: OperatorCall) => boolean);
  /** By default 'time'. 'order' is that in which the first calls ended. */
  sort?: ProfileSort;
  /** Called after each run, warm-up included. */
  onProgress?: (progress: { done: number; total: number }) => void;
  outputs?: readonly string[];
  threads?: number;
  signal?: AbortSignal;
}

export interface TableOptions {
  /** By default 'operator'. */
  by?: 'operator' | 'node';
  /** The most rows to show. */
  limit?: number;
}

/** Chrome's trace event format, which Perfetto and the Performance panel open once it is saved as JSON. */
export interface ChromeTrace {
  displayTimeUnit: 'ms';
  traceEvents: {
    name: string;
    ph: string;
    ts: number;
    dur?: number;
    cat?: string;
    pid: number;
    tid: number;
    args: object;
  }[];
}
