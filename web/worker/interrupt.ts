// Stops a run in the worker from another thread, even inside a kernel. The engine has one abort flag for all runs, so
// each abortable run has a shared cell, by which the two threads agree that the flag is raised only during that run.

const WAITING = 0;
const RUNNING = 1;
const RAISING = 2;
const STOPPED = 3;
const ENDED = 4;

/** Undefined where threads cannot share memory. */
export function makeCell(): Int32Array | undefined {
  if (typeof SharedArrayBuffer !== 'function' || globalThis.crossOriginIsolated === false) return undefined;
  return new Int32Array(new SharedArrayBuffer(4));
}

/** On the caller's thread. Returns true if the run is now certain never to end. `flag` must not reject. */
export function interrupt(cell: Int32Array, flag: Promise<Int32Array | undefined>): boolean {
  const state = Atomics.exchange(cell, 0, RAISING);
  const finish = (raised?: Int32Array): void => {
    if (raised) Atomics.store(raised, 0, 1);
    Atomics.store(cell, 0, STOPPED);
    Atomics.notify(cell, 0);
  };
  if (state === RUNNING) flag.then(finish);
  else finish();
  return state === WAITING;
}

/**
 * In the worker: runs one slice of a run, which gives a result if the run ended. After an interrupt it calls `stop`,
 * and leaves the flag lowered.
 */
export function guardSlice<T>(
  cell: Int32Array,
  flag: Int32Array | undefined,
  slice: () => T | undefined,
  stop: () => void,
): T | undefined {
  if (Atomics.compareExchange(cell, 0, WAITING, RUNNING) !== WAITING) {
    stop();
    return undefined;
  }
  let result: T | undefined;
  try {
    result = slice();
    return result;
  } finally {
    if (Atomics.compareExchange(cell, 0, RUNNING, result ? ENDED : WAITING) !== RUNNING) {
      Atomics.wait(cell, 0, RAISING);
      if (flag) Atomics.store(flag, 0, 0);
      if (!result) stop();
    }
  }
}
