import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Returns once spinning threads have gone to sleep and V8 has stopped compiling, so that neither slows a rival.
 * `cpuSeconds` reads a CPU clock, and `intervalMs` must be several of its ticks.
 */
export async function settle(cpuSeconds, intervalMs) {
  for (let waited = 0; waited < 20_000; waited += intervalMs) {
    const before = await cpuSeconds();
    await sleep(intervalMs);
    if (((await cpuSeconds()) - before) * 1000 < intervalMs / 4) return;
  }
  throw new Error('its threads are still busy long after a run');
}
