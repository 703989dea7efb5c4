// From a file of conversations to tokens, and the places among them that are the assistant's.
import { describe, invalid, WeftError } from '../../base/error.js';
import { checkList, checkRecord } from '../../base/options.js';
import type { Published } from '../../generate/published.js';
import { checkMessage } from '../../generate/text/chat.js';
import type { GenerateOptions, Message } from '../../generate/types.js';
import { atPlace, readLines } from '../json-lines.js';

export interface Conversation {
  messages: Message[];
  tools?: GenerateOptions['tools'];
  place: string;
}

export interface Example {
  tokens: number[];
  /** The places of the tokens to learn. */
  answers: number[];
}

/** OpenAI's format gives an answer the weight 0 if it is only there as history. */
const isLearnt = ({ role, weight }: Message): boolean => role === 'assistant' && weight !== 0;

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool', 'ipython'];

function parseConversation(text: string): Omit<Conversation, 'place'> {
  const { messages: given, tools } = checkRecord(JSON.parse(text), 'it');
  const messages = checkList<Message>(given, '"messages"').map(checkMessage);
  const odd = messages.find(({ role }) => !ROLES.includes(role));
  if (odd) throw invalid(`it has the role ${describe(odd.role)}: expected one of ${ROLES.join(', ')}`);
  const weighted = messages.find(({ weight = 1 }) => weight !== 0 && weight !== 1);
  if (weighted) throw invalid(`it has the weight ${describe(weighted.weight)}: expected 0 or 1`);
  if (!messages.some(isLearnt)) throw invalid('it has no message of the assistant to learn');
  if (messages[0].role === 'assistant') throw invalid("it starts with the assistant's message, which answers nothing");
  return { messages, tools: tools === undefined || tools === null ? undefined : checkList(tools, '"tools"') };
}

export function readConversations(path: string): Conversation[] {
  const lines = readLines(path);
  if (lines.length === 0) throw invalid(`${path} has no examples`);
  return lines.map(({ text, place }) => ({ ...atPlace(place, () => parseConversation(text)), place }));
}

function sharedLength(a: readonly number[], b: readonly number[]): number {
  const differs = a.findIndex((token, i) => token !== b[i]);
  return differs < 0 ? a.length : differs;
}

/** The tokens up to the end of one answer. What the template writes after that is not the model's to say. */
function exampleOfTurn({ messages, tools }: Conversation, turn: number, { chat, endings }: Published): Example {
  const prompt = chat.encode(messages.slice(0, turn), { tools });
  const encodeWith = (answer: Message): number[] =>
    chat.encode([...messages.slice(0, turn), answer], { tools, templateVariables: { add_generation_prompt: false } });
  const whole = encodeWith(messages[turn]);
  const { tool_calls: calls, ...withoutCalls } = messages[turn];
  if ((calls as unknown[] | undefined)?.length && String(encodeWith(withoutCalls)) === String(whole)) {
    throw invalid(`messages[${turn}] has tool_calls, which the model's chat template leaves out`);
  }
  const start = Math.max(sharedLength(prompt, whole), 1);
  const ending = whole.findIndex((token, i) => i >= start && endings.has(token));
  const tokens = ending < 0 ? whole : whole.slice(0, ending + 1);
  if (start >= tokens.length) throw invalid(`the chat template writes nothing for messages[${turn}]`);
  return { tokens, answers: Array.from({ length: tokens.length - start }, (_, i) => start + i) };
}

/** One, unless the template writes an answer differently once others follow it. */
export function examplesOf(conversation: Conversation, published: Published, mostTokens: number): Example[] {
  return atPlace(conversation.place, () => {
    const examples: Example[] = [];
    for (const [turn, message] of conversation.messages.entries()) {
      if (!isLearnt(message)) continue;
      const next = exampleOfTurn(conversation, turn, published);
      if (next.tokens.length > mostTokens) {
        throw new WeftError(
          'limit',
          `it has ${next.tokens.length} tokens, but the model's context holds ${mostTokens}`,
        );
      }
      const last = examples.at(-1);
      const goesOn = last && sharedLength(last.tokens, next.tokens) === last.tokens.length;
      if (goesOn) Object.assign(last, { tokens: next.tokens, answers: [...last.answers, ...next.answers] });
      else examples.push(next);
    }
    return examples;
  });
}
