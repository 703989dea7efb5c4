// Turns the command line into what to measure.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { root } from '../../scripts/process.mjs';
import { HOSTS, MAIN_HOST } from '../hosts/hosts.js';
import { GROUPS, ROWS, selectRows } from '../rows.js';

export const USAGE = `usage: npm run bench -- [FILTER...] [options]
  FILTER            a row, a group, or a regular expression for rows (default: all in ${MAIN_HOST}, core elsewhere)
  --host LIST       all, or some of ${Object.keys(HOSTS).join(', ')} (default ${MAIN_HOST})
  --against DIR     compare with another built checkout of weftnn, instead of onnxruntime-web
  --runtimes LIST   some of weftnn, web, native (in Node) and litert (in Chromium) (default weftnn,web)
  --threads LIST    thread counts, such as 1,2 (default 1)
  --binary NAME     relaxed-threads, relaxed, plain-threads or plain (default: as weftnn chooses)
  --device webgpu   measure on the GPU instead; add --help for its options
  --quick           fewer and shorter turns
  --rounds N        exactly this many turns
  --peak            also compare the first host and thread count with one core's peak
  --json FILE       also save the results
  --chart FILE      also draw the speeds in the first host and at the first thread count, as SVG
  --update FILE     also replace the tables that a Markdown file marks, as docs/performance.md does
groups: ${Object.keys(GROUPS).join(' ')}
rows: ${ROWS.map(({ id }) => id).join(' ')}`;

const OPTIONS = {
  host: { type: 'string', default: MAIN_HOST },
  against: { type: 'string' },
  runtimes: { type: 'string' },
  threads: { type: 'string', default: '1' },
  binary: { type: 'string' },
  quick: { type: 'boolean' },
  rounds: { type: 'string' },
  peak: { type: 'boolean' },
  json: { type: 'string' },
  chart: { type: 'string' },
  update: { type: 'string' },
  help: { type: 'boolean' },
};

const USUAL = { rounds: 5, turnMs: 120, warmUpMs: 500, enoughMs: 2000 };
const QUICK = { rounds: 3, turnMs: 80, warmUpMs: 250 };

function count(option, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0, but got ${text}`);
  return Number(text);
}

function someOf(option, text, allowed) {
  const names = [...new Set(text.split(','))];
  if (!names.every((name) => allowed.includes(name)))
    throw new Error(`--${option} takes some of ${allowed.join(', ')} here, but got ${text}`);
  return names;
}

function chooseRuntimes({ runtimes, against }, hosts) {
  const allowed = [...new Set(['weftnn', ...hosts.flatMap((host) => HOSTS[host].peers)])];
  const chosen = someOf('runtimes', runtimes ?? (against ? 'weftnn' : 'weftnn,web'), allowed);
  return against ? [...chosen, 'other'] : chosen;
}

function choosePace({ quick, rounds }) {
  const pace = quick ? QUICK : USUAL;
  return rounds ? { ...pace, rounds: count('rounds', rounds), enoughMs: Infinity } : pace;
}

function chooseRows(filters, host) {
  const rows = selectRows(filters.length > 0 ? filters : [host === MAIN_HOST ? 'all' : 'core']);
  return rows.filter(({ onlyIn = host }) => onlyIn === host);
}

/**
 * @param {string[]} args
 * @returns {{ options: object, filters: string[], rowsByHost: [string, import('../rows.js').Row[]][],
 *   plan: import('./benchmark.js').Plan }}
 */
export function parsePlan(args) {
  const { values: options, positionals: filters } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  const hosts = options.host === 'all' ? Object.keys(HOSTS) : someOf('host', options.host, Object.keys(HOSTS));
  const rowsByHost = hosts.map((host) => [host, chooseRows(filters, host)]).filter(([, rows]) => rows.length > 0);
  if (rowsByHost.length === 0) throw new Error(`${filters.join(', ')} cannot run in ${hosts.join(', ')}`);
  const plan = {
    runtimes: chooseRuntimes(options, hosts),
    checkouts: { weftnn: root, ...(options.against && { other: resolve(options.against) }) },
    threadCounts: [...new Set(options.threads.split(','))].map((text) => count('threads', text)),
    pace: choosePace(options),
    binary: options.binary,
    peak: options.peak,
  };
  return { options, filters, rowsByHost, plan };
}
