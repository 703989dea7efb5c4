// What narrowing does to a decoder, measured on text.
import { invalid, WeftError } from '../../base/error.js';
import { nodeHost } from '../../engine/node-host.js';
import type { Scores } from '../../engine/records.js';
import { type LocalGenerator, loadLocalGenerator } from '../../generate/local.js';
import type { Graph } from '../../model/graph/graph.js';
import type { Model } from '../../model/model.js';
import { formatTable } from '../../model/profile/text.js';
import type { Arguments } from '../command.js';
import { readText } from '../files.js';
import { showProgress } from '../terminal.js';

const PASSAGE_TOKENS = 512;
const CALIBRATION_PASSAGES = 16;
const CHECKED_PASSAGES = 4;
const LEAST_TO_HOLD_OUT = 4;
// No passage needs more, and a tokenizer takes a while.
const MOST_CHARACTERS_IN_A_PASSAGE = 8 * PASSAGE_TOKENS;
const OWN_TEXT_TOKENS = 256;

type Passages = number[][];

export interface DecoderTexts {
  calibration: Passages;
  /** How the model was judged before it was narrowed. */
  check?: { passages: Passages; origin: string; before: Scores };
}

export interface TextCheck {
  text: string;
  tokens: number;
  perplexity: { before: number; after: number };
  /** The share of places at which the likeliest token is the same. */
  topAgreement: number;
}

export const isDecoder = ({ inputs }: Model): boolean =>
  inputs.some(({ name }) => name === 'input_ids') && inputs.some(({ name }) => name.startsWith('past_key_values.'));

async function withGenerator<T>(
  source: string | Graph,
  args: Arguments,
  use: (llm: LocalGenerator) => Promise<T>,
): Promise<T> {
  const llm = await loadLocalGenerator(nodeHost, source, { threads: args.count('threads', 1) });
  return use(llm).finally(() => llm.dispose());
}

/** At most `count` of them, from all over the text. Each starts as the model expects a text to. */
function passagesOf(llm: LocalGenerator, paths: readonly string[], count: number): Passages {
  const text = paths.map(readText).join('\n').replaceAll('\r\n', '\n');
  const { tokenizer } = llm.published;
  const start = tokenizer.encodeText('');
  const length = Math.max(Math.min(PASSAGE_TOKENS, llm.contextLength) - start.length, 1);
  const stride = Math.floor(text.length / count);
  const cut = (i: number): string => text.substring(i * stride, i * stride + MOST_CHARACTERS_IN_A_PASSAGE);
  const tokens =
    stride < MOST_CHARACTERS_IN_A_PASSAGE
      ? tokenizer.encode(text)
      : Array.from({ length: count }, (_, i) => tokenizer.encode(cut(i)).slice(0, length)).flat();
  if (tokens.length < 2 || text.trim() === '') throw invalid(`${paths.join(' and ')} has too little text`);
  const step = Math.max(length, Math.floor(tokens.length / count));
  return Array.from({ length: count }, (_, i) => tokens.slice(i * step, i * step + length))
    .filter((passage) => passage.length > 1 || length === 1)
    .map((passage) => [...start, ...passage]);
}

/** On text that it samples itself, a rise in log-perplexity estimates how far the model's distribution has moved. */
async function ownText(llm: LocalGenerator, seed: number): Promise<Passages> {
  showProgress('writing a text to check with');
  const prompt = llm.published.tokenizer.encodeText('The');
  const plain = { temperature: 1, topK: 0, topP: 1, minP: 0, repetitionPenalty: 1 };
  const { tokens } = await llm.complete(prompt, { ...plain, maxTokens: OWN_TEXT_TOKENS, ignoreEos: true, seed });
  return [[...prompt, ...tokens]];
}

async function judge(llm: LocalGenerator, passages: Passages): Promise<Scores> {
  const all: Scores[] = [];
  for (const passage of passages) {
    showProgress(`measuring perplexity: passage ${all.length + 1} of ${passages.length}`);
    all.push(await llm.judge(passage));
  }
  return { scores: all.flatMap(({ scores }) => scores), likeliest: all.flatMap(({ likeliest }) => likeliest) };
}

async function textsFor(llm: LocalGenerator, texts: string[], args: Arguments, checks: boolean): Promise<DecoderTexts> {
  const calibration = texts.length > 0 ? passagesOf(llm, texts, CALIBRATION_PASSAGES + 1) : [];
  const [tokens, least] = [calibration.flat().length, Math.min(PASSAGE_TOKENS, llm.contextLength)];
  if (texts.length > 0 && tokens < least)
    throw invalid(
      `${texts.join(' and ')} has ${tokens} tokens: calibration needs ${least}, and is best with thousands`,
    );
  const heldOut = calibration.length >= LEAST_TO_HOLD_OUT ? calibration.splice(-1) : undefined;
  if (!checks) return { calibration };
  const given = args.all('text');
  const [passages, origin] =
    given.length > 0
      ? [passagesOf(llm, given, CHECKED_PASSAGES), given.join(' and ')]
      : heldOut
        ? [heldOut, 'a passage that was held out from calibration']
        : [await ownText(llm, args.count('seed') ?? 0), 'text that the model wrote itself (--text gives another)'];
  return { calibration, check: { passages, origin, before: await judge(llm, passages) } };
}

/** Undefined if the model cannot generate, and no text was given that it would have to read. */
export async function readTexts(
  model: Model,
  texts: string[],
  args: Arguments,
  checks: boolean,
): Promise<DecoderTexts | undefined> {
  const graph = await model.graph();
  try {
    return await withGenerator(graph, args, (llm) => textsFor(llm, texts, args, checks));
  } catch (error) {
    if (!(error instanceof WeftError) || texts.length > 0 || args.has('text')) throw error;
    return undefined;
  } finally {
    graph.dispose();
  }
}

const perplexityOf = ({ scores }: Scores): number =>
  Math.exp(-scores.reduce((sum, score) => sum + score, 0) / scores.length);

export async function checkOnText(
  path: string,
  { passages, origin, before }: NonNullable<DecoderTexts['check']>,
  args: Arguments,
): Promise<TextCheck> {
  const after = await withGenerator(path, args, (llm) => judge(llm, passages));
  const tokens = before.scores.length;
  return {
    text: origin,
    tokens,
    perplexity: { before: perplexityOf(before), after: perplexityOf(after) },
    topAgreement: before.likeliest.filter((token, i) => token === after.likeliest[i]).length / tokens,
  };
}

export function describeTextCheck({ text, tokens, perplexity, topAgreement }: TextCheck): string {
  const rows = [
    [`on ${tokens} tokens of`, text],
    ['perplexity', `${perplexity.before.toFixed(2)} before, ${perplexity.after.toFixed(2)} after`],
    ['top-1 agreement', `${(100 * topAgreement).toFixed(1)}%`],
  ];
  return formatTable(rows, 'll');
}
