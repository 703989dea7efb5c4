// Two stages against one thread, on a page without cross-origin isolation: node bench/pipeline.mjs [--large]
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { main } from '../scripts/process.mjs';
import { ensureModel } from '../tests/models/catalog.js';
import { encoderFeeds, photographs } from '../tests/models/feeds.js';
import { openChromiumHost } from './hosts/chromium-host.js';
import { summarize } from './measure/measure.js';
import { printHeader, printRow } from './report/table.js';
import { largeModel } from './workloads/large-model.js';

const USAGE = `usage: npm run bench:pipeline -- [--large]
  --large  instead, make a model of 4.8 GB and run it as two stages in Node; takes 10 GB of disk and 7 GB of memory`;

const ROWS = [
  ['ResNet-50, 1 image', 'resnet50', (dir) => photographs(dir, 1)],
  ['MiniLM, 128 tokens', 'minilm', (dir) => encoderFeeds(dir, 1, 128)],
];
const LEAST_SPEED_UP = 1.6;
const MOST_DEVIATION = 0.15;
const MOST_ERROR = 1e-4;

async function timeStages() {
  const host = await openChromiumHost();
  try {
    console.log(`${host.title}, not isolated. Runs a second.`);
    printHeader(['Model', 'One thread', 'Two stages', 'Speed-up', 'Predicted', 'Off by', 'Targets']);
    for (const [title, name, feedsOf] of ROWS) {
      const dir = await ensureModel(name);
      const work = { path: join(dir, 'model.onnx'), feeds: feedsOf(dir) };
      const { error, ...samples } = await host.onPage(['pipelineSpeed', 'workloads/pipeline-page'], work, false);
      if (!(error <= MOST_ERROR)) throw new Error(`${title}: the stages differ from the whole model by ${error}`);
      const [one, two, predicted] = ['whole', 'staged', 'predicted'].map((key) => summarize(samples[key]).ms);
      const deviation = two / predicted - 1;
      const met = two / one >= LEAST_SPEED_UP && Math.abs(deviation) <= MOST_DEVIATION;
      const comparison = [`${(two / one).toFixed(2)}×`, predicted.toFixed(1), `${(100 * deviation).toFixed(1)}%`];
      printRow([title, one.toFixed(1), two.toFixed(1), ...comparison, met ? 'met' : 'missed']);
    }
  } finally {
    await host.close();
  }
}

async function runLarge() {
  const gigabytes = (bytes) => `${(bytes / 1e9).toFixed(2)} GB`;
  const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
  printHeader(['File', 'Estimate, plan and split', 'Their peak of engine memory', 'Start', 'Held by the stages']);
  for await (const { format, fileBytes, splitMs, peakBytes, startMs, liveBytes } of largeModel()) {
    const peak = `${(peakBytes / 1e6).toFixed(1)} MB`;
    printRow([`${format}, ${gigabytes(fileBytes)}`, seconds(splitMs), peak, seconds(startMs), gigabytes(liveBytes)]);
  }
}

await main(import.meta.url, async (args) => {
  const { values } = parseArgs({ args, options: { large: { type: 'boolean' }, help: { type: 'boolean' } } });
  if (values.help) return console.log(USAGE);
  return values.large ? runLarge() : timeStages();
});
