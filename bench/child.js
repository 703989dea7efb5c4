// The process that holds a contestant under Node, and answers the calls of node-host.js.
import * as contestant from './contestant.js';
import { settle } from './settle.js';

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

const calls = {
  ...contestant,
  settle: () => settle(cpuSeconds, 10),
  peakBytes: () => process.resourceUsage().maxRSS * 1024,
};

process.on('disconnect', () => process.exit());
process.on('message', async ({ name, argument }) => {
  try {
    process.send({ value: await calls[name](argument) });
  } catch (error) {
    process.send({ error: String(error?.message ?? error) });
  }
});
