// The programs that the benchmark runs in.
import { ensureBun, ensureNode } from '../../scripts/setup/runtimes.mjs';
import { startFirefox, startWebKit } from '../../tests/hosts/browsers.js';
import { openChromiumHost } from './chromium-host.js';
import { openPollingHost } from './polling-host.js';
import { openProcessHost } from './process-host.js';

/**
 * @typedef {object} Contestant
 * @property {(name: string, argument?: unknown) => Promise<any>} call calls a function of contestant.js
 * @property {() => Promise<void>} settle waits until its threads are idle
 * @property {() => Promise<unknown>} close
 * @property {() => Promise<number>} [peakBytes] where it has a process of its own
 * @property {import('node:child_process').ChildProcess} [process] that process
 *
 * @typedef {object} Host
 * @property {string} title
 * @property {boolean} [hasProcesses] whether each contestant has a process of its own
 * @property {(file: string, path?: string) => string} locate where a contestant finds a file of the cache
 * @property {(checkout: string) => Promise<{ main: string, ops: string, engine: string }>} locateBuild
 * @property {(runtime: string) => Promise<Contestant>} start
 * @property {() => Promise<void>} close
 * @property {(callee: [string, string], work: object, isolated: boolean) => Promise<any>} [onPage] calls a function,
 *   given by its name and its module's path in bench/, on a page's main thread, with the model's `url` and the
 *   rest of `work`
 */

/** The toolchain's Node, which runs the benchmark itself. */
export const MAIN_HOST = 'node26';

const node = (findProgram) => ({
  peers: ['web', 'native'],
  open: async () => openProcessHost('Node', await findProgram()),
});

/** @type {Record<string, { peers: string[], open: () => Promise<Host> }>} */
export const HOSTS = {
  [MAIN_HOST]: node(() => process.execPath),
  node24: node(() => ensureNode(24)),
  node22: node(() => ensureNode(22)),
  node20: node(() => ensureNode(20)),
  bun: { peers: ['web'], open: async () => openProcessHost('Bun', await ensureBun()) },
  chromium: { peers: ['web', 'litert'], open: openChromiumHost },
  firefox: {
    peers: ['web'],
    open: () => openPollingHost(startFirefox, (agent) => `Firefox ${agent.match(/Firefox\/(\d+)/)[1]}`),
  },
  // Its user agent names a fixed version of Safari, and not its own.
  webkit: { peers: ['web'], open: () => openPollingHost(startWebKit, () => 'WebKitGTK') },
};
