// Runs the models of a file with one binary, and writes their results to another: engine-child.js BINARY FROM TO
import { readFileSync, writeFileSync } from 'node:fs';
import { load } from 'weftnn';
import { pack, unpack } from './wire.js';

// Enough for an engine to move the kernels from its first compiler to its last.
const RUNS = 12;

const [binary, from, to] = process.argv.slice(2);
const results = {};
for (const [name, { bytes, feeds }] of Object.entries(unpack(readFileSync(from, 'utf8')))) {
  const model = await load(bytes, { binary, threads: 1 });
  const first = (await model.run(feeds)).y0;
  for (let run = 2; run < RUNS; run++) await model.run(feeds);
  results[name] = { first, last: (await model.run(feeds)).y0 };
  await model.dispose();
}
writeFileSync(to, pack(results));
