// Fuzzes the .npy reader, guided by V8's block coverage. It is called, and reports, as a libFuzzer program:
//   node npy.js -max_total_time=SECONDS CORPUS
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';
import { rng } from '../../support/random.js';

const MOST_BYTES = 1 << 15;

const [time, folder] = process.argv.slice(2);
const deadline = Date.now() + 1000 * time.split('=')[1];

// V8 counts blocks only in code that it compiles from now on.
const session = new Session();
session.connect();
await session.post('Profiler.enable');
await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
const { checkNpy, mutateNpy } = await import('../npy.js');

const nameOf = (file) => createHash('sha1').update(file).digest('hex');
const blocks = new Set();
const features = new Set();
const faults = new Set();

/** Returns whether some block ran, or was skipped, a new number of times, to the nearest power of two. */
async function isNew(file) {
  try {
    checkNpy(file);
  } catch (error) {
    const kind = error.message.replace(/\d/g, '').slice(0, 40);
    if (faults.has(kind)) return false;
    faults.add(kind);
    writeFileSync(`fault-${nameOf(file)}`, file);
    console.error(`FAULT: ${error.stack}\nsaved as fault-${nameOf(file)}`);
  }
  const before = features.size;
  const { result } = await session.post('Profiler.takePreciseCoverage');
  for (const { ranges } of result.find(({ url }) => url.endsWith('/cli/npy.js')).functions) {
    for (const { startOffset, count } of ranges) {
      if (count > 0) blocks.add(startOffset);
      features.add(`${startOffset} ${Math.clz32(count)}`);
    }
  }
  return features.size > before;
}

const corpus = readdirSync(folder).map((name) => readFileSync(join(folder, name)));
for (const file of corpus) await isNew(file);
console.error(`INITED cov: ${blocks.size}`);
const random = rng(Date.now() % 2 ** 31);
let executions = 0;
for (; Date.now() < deadline; executions++) {
  let file = random.pick(corpus);
  for (let changes = random.int(1, 4); changes > 0; changes--) file = mutateNpy(file, random).subarray(0, MOST_BYTES);
  if (!(await isNew(file))) continue;
  corpus.push(file);
  writeFileSync(join(folder, nameOf(file)), file);
}
console.error(`DONE cov: ${blocks.size}\nstat::number_of_executed_units: ${executions}`);
