import { createInterface } from 'node:readline';
import { WeftError } from '../base/error.js';
import { nodeHost } from '../engine/node-host.js';
import type { Generator } from '../generate/generator.js';
import { loadGeneratorOn } from '../generate/load.js';
import type { Completion, GenerateOptions, Message } from '../generate/types.js';
import { printable } from '../model/profile/text.js';
import { nodeWorkers } from '../worker/node-workers.js';
import { type Arguments, type Command, UsageError } from './command.js';
import { readJson } from './files.js';
import { DEVICE_OPTIONS, deviceOf, startLoading } from './loading.js';
import { showProgress } from './terminal.js';

interface Reply extends Completion {
  /** Tokens a second: of the part of the prompt that was computed, and of the answer. */
  promptSpeed?: number;
  speed?: number;
}

/** Keeps line breaks and tabs, and spells out whatever else a terminal would obey. */
const shown = (text: string): string => text.replace(/[^\n\t]+/g, printable);

function optionsOf(args: Arguments): GenerateOptions {
  const schema = args.text('schema');
  return {
    maxTokens: args.count('max-tokens'),
    temperature: args.number('temperature'),
    topK: args.count('top-k'),
    topP: args.number('top-p'),
    minP: args.number('min-p'),
    repetitionPenalty: args.number('repetition-penalty'),
    seed: args.count('seed'),
    stop: args.all('stop'),
    schema: schema === undefined ? undefined : (readJson(schema) as object),
  };
}

function describeSpeed({ usage, finish, promptSpeed, speed }: Reply): string {
  const rate = (value?: number): string => (value ? `, ${value.toFixed(1)} tokens/s` : '');
  const prompt = `prompt: ${usage.promptTokens} tokens (${usage.cachedTokens} cached)${rate(promptSpeed)}`;
  return `${prompt}; answer: ${usage.newTokens} tokens${finish === 'length' ? ' (cut at the limit)' : ''}${rate(speed)}`;
}

/** With `streams`, prints the text as it comes, and then the speed. */
async function reply(
  llm: Generator,
  prompt: Message[] | string,
  options: GenerateOptions,
  streams: boolean,
): Promise<Reply> {
  const start = performance.now();
  const times: number[] = [];
  const pieces = llm.generate(prompt, options);
  let next = await pieces.next();
  for (; !next.done; next = await pieces.next()) {
    times.push(performance.now());
    if (streams) process.stdout.write(shown(next.value.text));
  }
  const { promptTokens, cachedTokens } = next.value.usage;
  const perSecond = (count: number, from: number, to?: number): number | undefined =>
    count > 0 && to !== undefined ? (1000 * count) / (to - from) : undefined;
  const result = {
    ...next.value,
    promptSpeed: perSecond(promptTokens - cachedTokens, start, times[0]),
    speed: perSecond(times.length - 1, times[0], times.at(-1)),
  };
  if (streams) process.stdout.write('\n');
  if (streams) console.error(describeSpeed(result));
  return result;
}

/** Answers each line of the input. On a terminal, Ctrl-C stops an answer, and between answers the program. */
async function converse(
  llm: Generator,
  messages: Message[],
  options: GenerateOptions,
  streams: boolean,
): Promise<Reply[]> {
  const isTerminal = Boolean(process.stdin.isTTY);
  const lines = createInterface({ input: process.stdin, output: isTerminal ? process.stderr : undefined });
  const replies: Reply[] = [];
  let answering: AbortController | undefined;
  let isOpen = true;
  lines.on('SIGINT', () => (answering ? answering.abort() : lines.close()));
  lines.on('close', () => {
    isOpen = false;
  });
  lines.prompt();
  try {
    for await (const line of lines) {
      const question = { role: 'user', content: line.trim() };
      answering = new AbortController();
      try {
        if (question.content === '') continue;
        replies.push(await reply(llm, [...messages, question], { ...options, signal: answering.signal }, streams));
        messages.push(question, { role: 'assistant', content: replies.at(-1)?.text });
      } catch (error) {
        // A person can go on with another question, and keeps the conversation.
        if (!isTerminal || !(answering.signal.aborted || error instanceof WeftError)) throw error;
        console.error(answering.signal.aborted ? '' : `weftnn: ${printable((error as Error).message)}`);
      } finally {
        answering = undefined;
        if (isOpen) lines.prompt();
      }
    }
  } finally {
    lines.close();
  }
  return replies;
}

export const chat: Command = {
  summary: 'Answer a prompt, or without one hold a conversation',
  operands: ['MODEL', '[PROMPT]'],
  options: {
    system: { value: 'TEXT', help: 'the system message' },
    raw: { help: 'continue PROMPT as a text, without the chat template' },
    'max-tokens': { value: 'N', help: 'the most tokens in an answer (default: as the context allows)' },
    temperature: { value: 'T', help: "0 is greedy (default for this and the next four: the model's own)" },
    'top-k': { value: 'N', help: 'sample from this many of the likeliest tokens' },
    'top-p': { value: 'P', help: 'sample from the likeliest tokens that have this probability together' },
    'min-p': { value: 'P', help: 'sample from tokens that are at least this likely, relative to the likeliest' },
    'repetition-penalty': { value: 'R', help: 'above 1, makes the tokens of the text so far less likely' },
    seed: { value: 'N', help: 'makes sampling repeatable' },
    stop: { value: 'TEXT', help: 'end an answer before this text' },
    schema: { value: 'FILE', help: 'a JSON Schema that each answer must satisfy' },
    adapter: { value: 'FOLDER', help: 'a LoRA adapter to apply' },
    weights: { value: 'TYPE', help: 'quantise float weights to int8 or int4 as they are read' },
    context: { value: 'N', help: "the most tokens in a conversation (default: the model's own)" },
    'kv-cache': { value: 'TYPE', help: 'float32 or float16' },
    ...DEVICE_OPTIONS,
    threads: { value: 'N', help: 'threads to use (default: one for each core, up to 8)' },
  },

  async run(args) {
    const [source, prompt] = args.operands;
    const options = optionsOf(args);
    if (args.has('raw') && (prompt === undefined || args.has('system'))) {
      throw new UsageError('--raw needs a PROMPT, and takes no --system');
    }
    const llm = await loadGeneratorOn(nodeHost, nodeWorkers, source, {
      adapter: args.text('adapter'),
      weights: args.choice('weights', ['int8', 'int4']),
      kvCache: args.choice('kv-cache', ['float32', 'float16']),
      contextLength: args.count('context', 1),
      threads: args.count('threads', 1),
      device: deviceOf(args),
      cache: true,
      onProgress: startLoading(source),
    });
    showProgress('');
    const streams = !args.has('json');
    const messages: Message[] = args.all('system').map((content) => ({ role: 'system', content }));
    if (prompt === undefined) return { data: await converse(llm, messages, options, streams) };
    const question = args.has('raw') ? prompt : [...messages, { role: 'user', content: prompt }];
    return { data: await reply(llm, question, options, streams) };
  },
};
