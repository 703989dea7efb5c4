// Checks what a caller asks a generator for, and copies it, so that it can wait in a queue or go to a worker.
import { classOf, describe, invalid, wrapError } from '../base/error.js';
import { checkFlag, checkInteger, checkKeys, checkList, checkRecord } from '../base/options.js';
import type { SamplerSettings } from '../engine/records.js';
import { defaultSeed } from '../model/load.js';
import type { SamplingDefaults } from './published.js';
import type { GenerateOptions, Message, Prompt } from './types.js';

const OPTIONS =
  'maxTokens temperature topK topP minP repetitionPenalty logitBias seed stop ignoreEos schema tools templateVariables signal';
const MOST_TOKEN = 2 ** 31 - 1;

/** Options that have been checked. */
export interface Settings extends Omit<GenerateOptions, 'signal'> {
  stop: string[];
  logitBias: Map<number, number>;
}

function copyJson<T>(data: T, name: string): T {
  try {
    return data === undefined ? data : JSON.parse(JSON.stringify(data));
  } catch (error) {
    throw wrapError('invalid-input', `${name} is not JSON data`, error);
  }
}

function checkToken(token: unknown, name: string): number {
  const id = typeof token === 'bigint' ? Number(token) : token;
  if (Number.isInteger(id) && (id as number) >= 0 && (id as number) <= MOST_TOKEN) return id as number;
  throw invalid(`${name} has ${describe(token)}: expected the id of a token`);
}

export function copyTokens(tokens: ArrayLike<number>, name = 'tokens'): number[] {
  if (!Array.isArray(tokens) && !ArrayBuffer.isView(tokens)) {
    throw invalid(`${name} is ${describe(tokens)}: expected an array of token ids`);
  }
  return Array.from(tokens as ArrayLike<number>, (token) => checkToken(token, name));
}

export function copyPrompt(prompt: Prompt): string | number[] | Message[] {
  if (typeof prompt === 'string') return prompt;
  if (!Array.isArray(prompt) && !ArrayBuffer.isView(prompt)) {
    throw invalid(`the prompt is ${describe(prompt)}: expected an array of messages, a text, or an array of token ids`);
  }
  const list = prompt as ArrayLike<number>;
  return typeof list[0] === 'object' ? (copyJson(prompt, 'the prompt') as Message[]) : copyTokens(list, 'the prompt');
}

function copyBiases(given: GenerateOptions['logitBias'] = {}): Map<number, number> {
  const entries =
    classOf(given) === 'Map'
      ? [...(given as Map<number, number>)]
      : Object.entries(checkRecord(given, 'logitBias')).map(([key, bias]) => [
          /^\d+$/.test(key) ? Number(key) : key,
          bias,
        ]);
  return new Map(
    entries.map(([token, bias]) => {
      const isBias = typeof bias === 'number' && (Math.abs(bias) < 1e30 || bias === Number.NEGATIVE_INFINITY);
      if (!isBias) throw invalid(`logitBias has ${describe(bias)}: expected a number, or -Infinity to ban a token`);
      return [checkToken(token, 'logitBias'), bias];
    }),
  );
}

function checkRange(
  value: number | undefined,
  name: string,
  expected: string,
  holds: (value: number) => boolean,
): void {
  if (value === undefined || (Number.isFinite(value) && holds(value))) return;
  throw invalid(`${name} is ${describe(value)}: expected ${expected}`);
}

function checkSampling({ temperature, topK, topP, minP, repetitionPenalty }: SamplingDefaults, owner = ''): void {
  checkRange(
    temperature,
    `${owner}temperature`,
    'a number of 0 or more, below 1e30',
    (value) => value >= 0 && value < 1e30,
  );
  checkRange(topK, `${owner}topK`, 'a whole number of 0 or more', (value) => Number.isInteger(value) && value >= 0);
  checkRange(topP, `${owner}topP`, 'a number from 0 to 1', (value) => value >= 0 && value <= 1);
  checkRange(minP, `${owner}minP`, 'a number from 0 to 1', (value) => value >= 0 && value <= 1);
  checkRange(
    repetitionPenalty,
    `${owner}repetitionPenalty`,
    'a number above 0',
    (value) => value > 1e-30 && value < 1e30,
  );
}

export function copySettings(options: GenerateOptions): Settings {
  const { signal: _signal, ...given } = checkKeys(options, 'generate', OPTIONS.split(' '));
  const { maxTokens, seed, ignoreEos = false, schema, tools, templateVariables = {} } = given;
  checkSampling(given);
  if (maxTokens !== undefined && maxTokens !== Number.POSITIVE_INFINITY) checkInteger(maxTokens, 'maxTokens', 0);
  if (seed !== undefined) checkInteger(seed, 'seed', 0);
  const stop = typeof given.stop === 'string' ? [given.stop] : checkList(given.stop ?? [], 'stop');
  for (const text of stop) {
    if (typeof text !== 'string' || text === '') throw invalid(`stop has ${describe(text)}: expected some text`);
  }
  if (schema !== undefined && stop.length > 0)
    throw invalid('stop would cut the JSON that schema asks for: give only one');
  if (schema !== undefined && typeof schema !== 'boolean') checkRecord(schema, 'schema');
  return {
    ...given,
    ignoreEos: checkFlag(ignoreEos, 'ignoreEos'),
    stop,
    logitBias: copyBiases(given.logitBias),
    schema: copyJson(schema, 'schema'),
    tools: tools === undefined ? undefined : copyJson(checkList(tools, 'tools'), 'tools'),
    templateVariables: copyJson(checkRecord(templateVariables, 'templateVariables'), 'templateVariables'),
  };
}

export function samplerSettings(settings: Settings, defaults: SamplingDefaults): SamplerSettings {
  const pick = (name: keyof SamplingDefaults): number | undefined => settings[name] ?? defaults[name];
  const [topK, topP, minP] = [pick('topK'), pick('topP'), pick('minP')];
  // A limit on what is sampled says that there is to be sampling.
  const isSampled = [topK, topP, minP].some((limit) => limit !== undefined);
  const sampling = {
    temperature: pick('temperature') ?? (isSampled ? 1 : 0),
    topK: Math.min(topK ?? 0, MOST_TOKEN),
    topP: topP ?? 1,
    minP: minP ?? 0,
    repetitionPenalty: pick('repetitionPenalty') ?? 1,
  };
  checkSampling(sampling, "the model's own ");
  const logitBias = [...settings.logitBias].map(([token, bias]) => ({ token, bias }));
  return { ...sampling, logitBias, seed: settings.seed ?? defaultSeed() };
}
