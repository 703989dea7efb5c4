// Runs in a page: how long the main thread is held while a model loads and runs in the worker, and how soon an abort is heard.

const RUNS = 5;
const ABORTS = 7;

/** Watches the gaps between tasks of its own. Unlike the Long Tasks API, that also measures tasks under 50 ms. */
function watchTasks() {
  let last = performance.now();
  let longest = 0;
  const tick = () => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
    return longest;
  };
  const timer = setInterval(tick, 0);
  return () => {
    clearInterval(timer);
    return tick();
  };
}

/**
 * @param {{ url: string, feeds: object, binary?: string }} work
 * @returns {Promise<{ longestTaskMs: number, runMs: number, abortMs: number }>}
 */
export async function responsiveness({ url, feeds, binary }) {
  const stopWatching = watchTasks();
  const { load, memory } = await import('/dist/index.js');
  const model = await load(url, { binary });
  let runMs;
  for (let i = 0; i < RUNS; i++) {
    const start = performance.now();
    await model.run(feeds);
    runMs = performance.now() - start;
  }
  const longestTaskMs = stopWatching();

  let abortMs = 0;
  for (let i = 1; i <= ABORTS; i++) {
    const controller = new AbortController();
    const running = model.run(feeds, { signal: controller.signal }).catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, (runMs * i) / (2 * ABORTS)));
    const start = performance.now();
    controller.abort();
    await running;
    // The promise rejects at once. This waits until the worker has stopped, too.
    await memory();
    abortMs = Math.max(abortMs, performance.now() - start);
  }
  await model.dispose();
  return { longestTaskMs, runMs, abortMs };
}
