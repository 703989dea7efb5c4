import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { invalid, WeftError } from '../../base/error.js';
import { nodeHost } from '../../engine/node-host.js';
import { type Published, readPublished } from '../../generate/published.js';
import { ADAPTER_WEIGHTS } from '../../io/files/adapter-files.js';
import { makeLocalFolder, newSha256 } from '../../io/hosts/node-write.js';
import { printable } from '../../model/profile/text.js';
import { start } from '../../ops/context.js';
import { type ImportedModel, importFrom } from '../../ops/import.js';
import { DEFAULT_RANK, lora } from '../../train/lora.js';
import { type Arguments, type Command, Interrupted, UsageError } from '../command.js';
import { startLoading } from '../loading.js';
import { showProgress } from '../terminal.js';
import { type Conversation, type Example, examplesOf, readConversations } from './examples.js';
import { Resumption } from './resume.js';
import { answerTokensIn, type Plan, shuffled, Tuning } from './tuning.js';

const LEAST_TO_HOLD_OUT = 30;
const HELD_OUT_SHARE = 0.1;
const MOST_HELD_OUT = 100;
// What a crash or a power cut can lose.
const SAVING_INTERVAL_MS = 60_000;

interface EpochReport {
  epoch: number;
  loss: number;
  heldOutLoss?: number;
}

/** Beside the result, which goes to stdout. */
function tell(line: string, args: Arguments): void {
  showProgress('');
  if (!args.has('json')) console.error(printable(line));
}

function positive(args: Arguments, name: string): number | undefined {
  const value = args.number(name);
  if (value !== undefined && value <= 0) throw new UsageError(`--${name} is ${value}: expected a number above 0`);
  return value;
}

function planOf(args: Arguments): Plan {
  const megabytes = args.count('memory', 1);
  return {
    epochs: args.count('epochs', 1) ?? 3,
    batch: args.count('batch', 1) ?? 4,
    learningRate: positive(args, 'learning-rate') ?? 1e-3,
    seed: args.count('seed') ?? 0,
    memoryBudget: megabytes && megabytes * 1e6,
  };
}

function heldOutCount(all: readonly Conversation[], args: Arguments): number {
  const usual = all.length < LEAST_TO_HOLD_OUT ? 0 : Math.min(Math.floor(HELD_OUT_SHARE * all.length), MOST_HELD_OUT);
  const count = args.count('held-out') ?? usual;
  if (count >= all.length)
    throw new UsageError(`--held-out is ${count}, which leaves none of ${all.length} to train on`);
  return count;
}

async function importDecoder(source: string, args: Arguments): Promise<[ImportedModel, Published, number]> {
  let published!: Published;
  let contextLength!: number;
  const weights = args.choice('weights', ['int8', 'int4']);
  const options = { weights, cache: true, needsTokenizer: true, onProgress: startLoading(source) };
  const model = await importFrom(nodeHost, source, options, (engine, parsed) => {
    const property = (key: string): string | undefined => engine.call((native) => native.takeProperty(parsed, key));
    published = readPublished(property);
    contextLength = Number(property('weftnn.context_length') ?? published.contextLength ?? Infinity);
  });
  if (!model.outputs.some(({ name }) => name === 'logits'))
    throw invalid('the model is no decoder: it gives no "logits"');
  if (!published.chat.hasTemplate) {
    throw new WeftError('unsupported', 'the model has no chat template to apply: take its instruction-tuned version');
  }
  return [model, published, contextLength];
}

async function meanLoss(
  tuning: Tuning,
  examples: readonly Example[],
  signal: AbortSignal,
): Promise<number | undefined> {
  let sum = 0;
  for (const [i, example] of examples.entries()) {
    showProgress(`held-out example ${i + 1} of ${examples.length}`);
    await setImmediate();
    signal.throwIfAborted();
    sum += tuning.lossOn(example);
  }
  return examples.length > 0 ? sum / answerTokensIn(examples) : undefined;
}

function formatDuration(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  return seconds < 100 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

interface Session {
  tuning: Tuning;
  heldOut: Example[];
  resumption: Resumption;
  signal: AbortSignal;
}

async function train({ tuning, heldOut, resumption, signal }: Session, args: Arguments): Promise<EpochReport[]> {
  const { trainer, steps, stepsInEpoch } = tuning;
  const reports: EpochReport[] = [];
  const [firstStep, started] = [trainer.stepCount, performance.now()];
  let [lastSaved, losses, tokens] = [started, 0, 0];
  showProgress('preparing the first step');
  while (trainer.stepCount < steps) {
    const step = await tuning.step(signal);
    const [done, now] = [trainer.stepCount, performance.now()];
    losses += step.loss * step.tokens;
    tokens += step.tokens;
    const left = formatDuration(((now - started) / (done - firstStep)) * (steps - done));
    showProgress(`step ${done} of ${steps}, loss ${step.loss.toFixed(3)}, ${left} left`);
    if (now - lastSaved > SAVING_INTERVAL_MS) {
      await resumption.save(trainer);
      lastSaved = now;
    }
    if (done % stepsInEpoch !== 0) continue;
    const report = {
      epoch: done / stepsInEpoch,
      loss: losses / tokens,
      heldOutLoss: await meanLoss(tuning, heldOut, signal),
    };
    const held = report.heldOutLoss === undefined ? '' : `, held-out loss ${report.heldOutLoss.toFixed(3)}`;
    tell(`epoch ${report.epoch} of ${steps / stepsInEpoch}: loss ${report.loss.toFixed(3)}${held}`, args);
    reports.push(report);
    [losses, tokens] = [0, 0];
  }
  return reports;
}

/** Ctrl-C drops the step under way, and keeps all before it. */
async function trainUntilStopped(
  session: Omit<Session, 'signal'>,
  args: Arguments,
): Promise<{ epochs: EpochReport[]; heldOutLossBefore?: number }> {
  const { tuning, heldOut, resumption } = session;
  const stopping = new AbortController();
  const { signal } = stopping;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => stopping.abort());
  try {
    const heldOutLossBefore = tuning.trainer.stepCount === 0 ? await meanLoss(tuning, heldOut, signal) : undefined;
    if (heldOutLossBefore !== undefined) tell(`before training: held-out loss ${heldOutLossBefore.toFixed(3)}`, args);
    return { heldOutLossBefore, epochs: await train({ ...session, signal }, args) };
  } catch (error) {
    const { stepCount } = tuning.trainer;
    if (/is (NaN|infinite), so the step/.test((error as Error).message)) {
      resumption.remove();
      throw new WeftError('operator-failed', `training diverged at step ${stepCount + 1}: try a lower --learning-rate`);
    }
    if (stepCount > 0) await resumption.save(tuning.trainer);
    const least = /memoryBudget .* would do is (\d+)/.exec((error as Error).message)?.[1];
    if (least)
      throw new WeftError(
        'limit',
        `--memory is too small: the least that would do is ${Math.ceil(Number(least) / 1e6)}`,
      );
    if (!signal.aborted) throw error;
    throw new Interrupted(`stopped after step ${stepCount} of ${tuning.steps}: the same command goes on from there`);
  }
}

export const finetune: Command = {
  summary: 'Train a LoRA adapter on conversations in JSON Lines, and write it to the folder OUT',
  operands: ['MODEL', 'DATA', 'OUT'],
  options: {
    epochs: { value: 'N', help: 'how often to go through the data (default: 3)' },
    batch: { value: 'N', help: 'conversations in a step, whose gradients add up (default: 4)' },
    'learning-rate': { value: 'RATE', help: 'at its peak (default: 0.001)' },
    rank: { value: 'N', help: 'of the adapter (default: 16)' },
    alpha: { value: 'A', help: 'updates are scaled by this over the rank (default: twice the rank)' },
    target: { value: 'NAME', help: 'a linear layer to adapt, such as q_proj (default: all but lm_head)' },
    'held-out': {
      value: 'N',
      help: `conversations to measure on instead (default: a tenth of ${LEAST_TO_HOLD_OUT} or more)`,
    },
    weights: { value: 'TYPE', help: 'quantise float weights to int8 or int4 as they are read' },
    memory: { value: 'MB', help: 'the most that a step may take beside the model' },
    seed: { value: 'N', help: "for the adapter's start and the order of the data (default: 0)" },
    threads: { value: 'N', help: 'threads to use (default: one for each core, up to 8)' },
  },

  async run(args) {
    const [source, dataPath, folder] = args.operands;
    const plan = planOf(args);
    const targets = args.has('target') ? args.all('target').flatMap((names) => names.split(',')) : undefined;
    const rank = args.count('rank', 1) ?? DEFAULT_RANK;
    const shape = { rank, alpha: positive(args, 'alpha') ?? 2 * rank, targets };
    const conversations = readConversations(dataPath);
    const held = heldOutCount(conversations, args);

    await start(nodeHost, { threads: args.count('threads', 1) });
    const [model, published, contextLength] = await importDecoder(source, args);
    const all = shuffled(
      conversations.map((conversation) => examplesOf(conversation, published, contextLength)),
      plan.seed,
    );
    const [heldOut, examples] = [all.slice(0, held).flat(), all.slice(held).flat()];
    const adapter = lora(model, { ...shape, seed: plan.seed });
    makeLocalFolder(folder);
    const tuning = new Tuning(adapter, examples, plan);
    const { memoryBudget: _, ...deciding } = plan;
    const resumption = new Resumption(folder, {
      model: tuning.lossOn(examples[0]),
      data: newSha256().update(JSON.stringify(all)).digest('hex'),
      heldOut: held,
      ...deciding,
      ...shape,
    });
    resumption.restore(tuning.trainer);
    const resumedAt = tuning.trainer.stepCount;
    const others = held > 0 ? `${held} more are held out` : 'none is held out';
    tell(
      `training on ${all.length - held} conversations with ${answerTokensIn(examples)} tokens of answers; ${others}`,
      args,
    );
    if (resumedAt > 0)
      tell(`resuming after step ${resumedAt} of ${tuning.steps}; this epoch's loss counts from there`, args);
    if (existsSync(join(folder, ADAPTER_WEIGHTS))) tell(`the adapter in ${folder} will be replaced at the end`, args);

    const report = await trainUntilStopped({ tuning, heldOut, resumption }, args);
    // So that a failure to write the adapter loses nothing.
    await resumption.save(tuning.trainer);
    await adapter.save(tuning.trainer.params, { to: folder, baseModel: /^hf:([^/]+\/[^/@]+)$/.exec(source)?.[1] });
    resumption.remove();
    const data = {
      path: folder,
      examples: all.length - held,
      heldOut: held,
      steps: tuning.steps,
      resumedAt,
      ...report,
    };
    return { data, text: printable(`wrote the adapter to ${folder}`) };
  },
};
