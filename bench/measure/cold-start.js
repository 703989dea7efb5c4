// Times the way from a new process, page or worker to its first result. The model's file is on a local disk.
import { statSync } from 'node:fs';
import { basename } from 'node:path';
import { settingsFor, summarize } from './measure.js';

/** The model as a .weft file, made by the build under test. */
async function asWeft(work) {
  const { load } = await import('weftnn');
  const path = work.path.replace(/\.onnx$/, '.weft');
  const model = await load(work.path, { threads: 1 });
  await model.save({ to: path });
  await model.dispose();
  return { ...work, path };
}

/** Returns an entry for each runtime, and one for weftnn with a .weft file. */
export async function measureColdStart(host, work, settings) {
  const { runtimes, rounds } = settings;
  const entries = runtimes.map((runtime) => ({ runtime, work, samples: [] }));
  if (runtimes.includes('weftnn')) entries.unshift({ runtime: 'weftnn', work: await asWeft(work), samples: [] });
  for (let round = 0; round < rounds; round++) {
    for (const entry of entries) {
      const { runtime } = entry;
      const start = performance.now();
      const contestant = await host.start(runtime);
      try {
        const opened = await contestant.call('open', settingsFor(host, entry.work, runtime, 1, settings));
        entry.samples.push(performance.now() - start);
        entry.heapBytes = opened.heapBytes;
        work.check(await contestant.call('outputs'), work.expected);
      } finally {
        await contestant.close();
      }
    }
  }
  return entries.map(({ runtime, work: { path }, samples, heapBytes }) => ({
    runtime,
    file: basename(path),
    fileBytes: statSync(path).size,
    heapBytes,
    ...summarize(samples),
  }));
}
