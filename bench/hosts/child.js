// The process that holds a contestant in Node or Bun, and answers the calls of process-host.js.
import { readIfPresent } from '../../scripts/setup/cache.mjs';
import { answer } from './calls.js';
import * as contestant from './contestant.js';
import { settle } from './settle.js';

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

// On Linux, maxRSS starts from the parent's at the fork, and VmHWM does not.
function peakBytes() {
  return (
    1024 * Number(readIfPresent('/proc/self/status')?.match(/VmHWM:\s*(\d+)/)?.[1] ?? process.resourceUsage().maxRSS)
  );
}

const calls = {
  ...contestant,
  settle: () => settle(cpuSeconds, 10),
  peakBytes,
};

process.on('disconnect', () => process.exit());
process.on('message', async (request) => process.send(await answer(calls, request)));
