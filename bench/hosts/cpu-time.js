// The CPU time that other processes have used, from Linux's /proc.
import { readdirSync, readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

/** @returns {{ group: number, seconds: number } | undefined} nothing if the process has ended */
function readStat(pid) {
  let stat;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return undefined;
    throw error;
  }
  // proc(5) numbers the fields from 1. The second is the program's name, which may hold spaces.
  const afterName = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [group, user, system] = [5, 14, 15].map((field) => Number(afterName[field - 3]));
  return { group, seconds: (user + system) / TICKS_PER_SECOND };
}

/** @param {number} pid */
export const cpuSeconds = (pid) => readStat(pid)?.seconds;

/** @param {number} group a process group */
export function groupCpuSeconds(group) {
  const stats = readdirSync('/proc').filter(Number).map(readStat);
  return stats.filter((stat) => stat?.group === group).reduce((sum, { seconds }) => sum + seconds, 0);
}
