import { closeSync, mkdirSync, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { WeftError, wrapError } from '../base/error.js';
import { decodeText } from '../base/text.js';
import { writeLocalFile } from '../io/hosts/node-write.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import { formatTable, printable } from '../model/profile/text.js';
import { formatProfile, parseProfile } from '../pipeline/analysis.js';
import { toDot } from '../pipeline/dot.js';
import { partition as planStages, simulate, stageGraphs, withStages } from '../pipeline/partition.js';
import { toHtml } from '../pipeline/report.js';
import { estimateCosts, split } from '../pipeline/stages.js';
import { describePlan, describeSimulation, predictionRows, stageRows } from '../pipeline/summary.js';
import type { PartitionOptions, Plan } from '../pipeline/types.js';
import { type Arguments, type Command, UsageError } from './command.js';
import { describeMadeUp, FEED_OPTIONS, withInputs } from './feeds.js';
import { defaultEngine, LOAD_OPTIONS, openModel, RUN_OPTIONS } from './loading.js';
import { paragraphs, showProgress, toJson } from './terminal.js';
import '../pipeline/on-node.js';

interface Costs {
  graph: CostGraph;
  note: string;
}

/** A number of bytes, or of bytes a second. A small "b" is refused, since it may mean bits. */
function bytesOf(args: Arguments, name: string): number | undefined {
  const text = args.text(name);
  if (text === undefined) return undefined;
  const match = /^((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?) ?(?:([kKmMgGtT])(i?))?B?(?:\/s)?$/.exec(text);
  if (!match) throw new UsageError(`--${name} is "${text}": expected bytes, as in 5e8, 500MB or 2GiB`);
  const [, number, prefix = ' ', binary] = match;
  return Number(number) * (binary ? 1024 : 1000) ** ' kmgt'.indexOf(prefix.toLowerCase());
}

/** A model is binary or JSON, and any other text is taken for a profile, so that its errors have line numbers. */
function isProfile(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) return stats?.isFIFO() ?? false;
  const head = Buffer.alloc(512);
  const file = openSync(path, 'r');
  let text: string;
  try {
    text = decodeText(head.subarray(0, readSync(file, head)));
  } finally {
    closeSync(file);
  }
  const isJson = /^\s*\{/.test(text);
  const hasUtf16Mark = [0xfeff, 0xfffe].includes(head.readUInt16BE());
  const hasControls = /[^\t-\r -\uffff]/.test(text);
  return !isJson && (hasUtf16Mark || !hasControls);
}

/** Undefined for a model. */
async function readProfile(path: string): Promise<Costs | undefined> {
  let bytes: Buffer;
  try {
    if (path !== '-' && !isProfile(path)) return undefined;
    bytes = readFileSync(path === '-' ? 0 : path);
  } catch (error) {
    throw wrapError('io', `cannot read ${path}`, error);
  }
  const graph = await parseProfile(bytes).catch((cause: WeftError) => {
    throw new WeftError(cause.code, `${path}: ${cause.message}`, { cause });
  });
  return { graph, note: '' };
}

const shapingOf = (args: Arguments): { optimize: boolean } => ({ optimize: !args.has('no-optimize') });

async function measureModel(path: string, args: Arguments, backward: boolean): Promise<Costs> {
  if (args.has('estimate')) {
    const dims = Object.fromEntries(args.sizes('dim'));
    return { graph: await estimateCosts(path, { ...shapingOf(args), dims }), note: 'estimated times' };
  }
  const model = await openModel(path, args, { threads: args.count('threads', 1) ?? 1 });
  try {
    return await withInputs(await defaultEngine(), model, args, async ({ feeds, madeUp }) => {
      const { costGraph } = await model.profile(feeds, { runs: args.count('runs', 1), backward });
      return { graph: costGraph, note: describeMadeUp(madeUp) };
    });
  } finally {
    await model.dispose();
  }
}

function optionsOf(args: Arguments): PartitionOptions {
  if (!args.has('stages') && !args.has('workers')) throw new UsageError('expected --stages N or --workers N');
  return {
    stages: args.count('stages', 1),
    workers: args.count('workers', 1),
    replicate: args.has('no-replicas') ? false : undefined,
    mode: args.choice('mode', ['training', 'inference']),
    recompute: args.has('recompute') || undefined,
    bandwidth: bytesOf(args, 'bandwidth'),
    workersPerMachine: args.count('workers-per-machine', 1),
    networkBandwidth: bytesOf(args, 'network-bandwidth'),
    memory: bytesOf(args, 'memory'),
    schedule: args.choice('schedule', ['1f1b', 'fill-drain']),
    batches: args.count('batches', 1),
  };
}

/** Returns the paths. */
async function writePlan(folder: string, title: string, graph: CostGraph, plan: Plan): Promise<string[]> {
  const files = new Map([
    ['plan.json', `${toJson(plan)}\n`],
    ['plan.dot', await toDot(graph, plan)],
    ['report.html', await toHtml(graph, plan, { title })],
    ['profile.txt', await formatProfile(withStages(graph, plan))],
  ]);
  for (const [index, stage] of (await stageGraphs(graph, plan)).entries()) {
    files.set(`stage-${index}.txt`, await formatProfile(stage));
  }
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    throw wrapError('io', `cannot write ${folder}`, error);
  }
  return [...files].map(([name, text]) => {
    writeLocalFile(join(folder, name), (sink) => sink(Buffer.from(text)));
    return join(folder, name);
  });
}

/** One stage's weights are in memory at a time. Returns the paths. */
async function writeModels(
  folder: string,
  path: string,
  plan: Plan,
  format: 'onnx' | 'weft',
  args: Arguments,
): Promise<string[]> {
  const paths: string[] = [];
  for (const stage of await split(path, plan, shapingOf(args))) {
    const to = join(folder, `stage-${paths.length}.${format}`);
    showProgress(`writing ${to}`);
    await stage.save({ format, to });
    await stage.dispose();
    paths.push(to);
  }
  return paths;
}

export const partition: Command = {
  summary: 'Cut a model or a profile into balanced stages',
  operands: ['MODEL|PROFILE'],
  options: {
    stages: { value: 'N', help: 'exactly this many stages' },
    workers: { value: 'N', help: 'at most this many workers, several of which may run one stage' },
    'no-replicas': { help: 'one worker for each stage' },
    bandwidth: { value: 'B', help: 'bytes a second between workers, as in 1e9 or 10GB (default: free transfers)' },
    'workers-per-machine': { value: 'N', help: 'with --network-bandwidth; --bandwidth then holds within a machine' },
    'network-bandwidth': { value: 'B', help: 'bytes a second between machines' },
    memory: { value: 'M', help: 'the most bytes that a worker may hold, as in 16GiB' },
    mode: { value: 'MODE', help: 'training (default for a profile) or inference (default for a model)' },
    recompute: { help: "in training, keep only each stage's inputs and run its forward pass twice" },
    schedule: { value: 'NAME', help: '1f1b (default) or fill-drain' },
    batches: { value: 'N', help: 'batches in the schedule (default: four for each worker)' },
    out: { value: 'DIR', help: "write the plan, its pictures, the staged profile, and a model's stages" },
    format: { value: 'FORMAT', help: 'of the stage models: onnx (default for a .onnx file) or weft' },
    estimate: { help: "estimate a model's times without loading its weights" },
    runs: { value: 'N', help: 'runs of a model to measure (default: 5)' },
    ...FEED_OPTIONS,
    ...RUN_OPTIONS,
    threads: { value: 'N', help: 'threads to measure a model with (default: 1)' },
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const [path] = args.operands;
    const options = optionsOf(args);
    const format = args.choice('format', ['onnx', 'weft']) ?? (/\.onnx$/i.test(path) ? 'onnx' : 'weft');
    const profile = await readProfile(path);
    if (!profile) options.mode ??= options.recompute ? 'training' : 'inference';
    const { graph, note } = profile ?? (await measureModel(path, args, options.mode === 'training'));
    showProgress('planning');
    const plan = await planStages(graph, options);
    const folder = args.text('out');
    const files = folder === undefined ? [] : await writePlan(folder, `Stages of ${basename(path)}`, graph, plan);
    if (folder !== undefined && !profile) files.push(...(await writeModels(folder, path, plan, format, args)));
    // A plan too long to simulate is a plan all the same.
    const check = args.has('json') ? '' : await simulate(plan).then(describeSimulation, (error) => error.message);
    return {
      data: { ...plan, files },
      text: paragraphs(
        printable(note),
        formatTable(stageRows(plan), 'lrrrrrr'),
        describePlan(plan),
        formatTable(predictionRows(plan), 'lrrrr'),
        check,
        files.map((file) => printable(`wrote ${file}`)).join('\n'),
      ),
    };
  },
};
