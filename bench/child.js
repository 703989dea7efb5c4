// The process that holds a contestant under Node, and answers the calls of node-host.js.
import { setTimeout as sleep } from 'node:timers/promises';
import * as contestant from './contestant.js';

const calls = {
  ...contestant,

  /** Returns once spinning threads have gone to sleep and V8 has stopped compiling, so that neither slows a rival. */
  async settle() {
    for (let tries = 0; tries < 300; tries++) {
      const before = process.cpuUsage();
      await sleep(10);
      const { user, system } = process.cpuUsage(before);
      if (user + system < 1500) return;
    }
    throw new Error('its threads are still busy three seconds after a run');
  },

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
