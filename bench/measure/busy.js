// Compares weftnn's default thread count with one thread, on an idle machine and on one that is short of CPU.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpuSeconds } from '../hosts/cpu-time.js';
import { measure } from './measure.js';

// The period of Linux's scheduler, and what `docker run --cpus 1` allows in each.
const PERIOD_MS = 100;
const QUOTA_MS = 100;
const POLL_MS = 4;

async function besideBusyProcess(_contestant, turn) {
  // The loop ends with the benchmark, even if that is killed.
  const busy = spawn('sh', ['-c', 'while kill -0 $PPID; do :; done'], { stdio: 'ignore' });
  const exited = once(busy, 'exit');
  try {
    return await turn();
  } finally {
    busy.kill();
    await exited;
  }
}

/**
 * Imitates a container's quota, which needs privileges: once the process has used its share, all its threads are
 * stopped until the next period. It cannot read the quota, so it still sees every core.
 */
async function underQuota({ process: child }, turn) {
  const usedMs = () => 1000 * cpuSeconds(child.pid);
  let limitMs = usedMs() + QUOTA_MS;
  const refill = setInterval(() => {
    limitMs = Math.min(limitMs, usedMs()) + QUOTA_MS;
    child.kill('SIGCONT');
  }, PERIOD_MS);
  const watch = setInterval(() => usedMs() > limitMs && child.kill('SIGSTOP'), POLL_MS);
  try {
    return await turn();
  } finally {
    clearInterval(refill);
    clearInterval(watch);
    child.kill('SIGCONT');
  }
}

// A turn must span many of the scheduler's slices, or several periods.
const MACHINES = [
  { title: 'idle' },
  { title: 'one busy process', pace: { turnMs: 400, during: besideBusyProcess } },
  { title: 'a quota of one core', pace: { turnMs: 800, during: underQuota }, needsLinuxProcess: true },
];

/** Returns `{ machine, runtime, one, chosen }` for each state of the machine and each build of weftnn. */
export async function measureBusy(host, work, settings) {
  const runtimes = Object.keys(settings.builds);
  const canStop = host.hasProcesses && process.platform === 'linux';
  const results = [];
  for (const { title, pace } of MACHINES.filter(({ needsLinuxProcess }) => canStop || !needsLinuxProcess)) {
    const [one, chosen] = await measure(host, work, { ...settings, ...pace, runtimes, threadCounts: [1, undefined] });
    for (const runtime of runtimes)
      results.push({ machine: title, runtime, one: one[runtime], chosen: chosen[runtime] });
  }
  return results;
}
