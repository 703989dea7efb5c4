// From messages to tokens.
import { describe, invalid, WeftError } from '../../base/error.js';
import { checkRecord } from '../../base/options.js';
import type { GenerateOptions, Message } from '../types.js';
import { Guards, Mask } from './mask.js';
import { ChatTemplate } from './template.js';
import type { Tokenizer } from './tokenizer.js';

/** A model's chat templates. The one for tools serves when there are any. */
export interface Templates {
  default?: string;
  tool_use?: string;
}

function textOfPart(part: { type?: unknown; text?: unknown }, name: string): string {
  if (part?.type === 'text' && typeof part.text === 'string') return part.text;
  throw invalid(`${name} has a part that is not { type: 'text', text }`);
}

export function checkMessage(message: Message, index: number): Message {
  const name = `messages[${index}]`;
  const { role, content } = checkRecord(message, name);
  // Templates build the marks of a turn from it.
  if (typeof role !== 'string' || !/^[\w-]+$/.test(role)) {
    throw invalid(`${name}.role is ${describe(role)}: expected a word such as "user"`);
  }
  if (typeof content === 'string') return message;
  if (Array.isArray(content)) return { ...message, content: content.map((part) => textOfPart(part, name)).join('') };
  if ((content === null || content === undefined) && message.tool_calls) return { ...message, content: '' };
  throw invalid(`${name}.content is ${describe(content)}: expected a string`);
}

export class Chat {
  readonly #tokenizer: Tokenizer;
  readonly #plain: ChatTemplate | undefined;
  readonly #withTools: ChatTemplate | undefined;
  readonly #specialTokens: Record<string, string>;
  #guards: Guards | undefined;

  /** `specialTokens` are variables of the templates, such as `bos_token`. */
  constructor(tokenizer: Tokenizer, templates: Templates, specialTokens: Record<string, string>) {
    this.#tokenizer = tokenizer;
    this.#plain = templates.default === undefined ? undefined : new ChatTemplate(templates.default);
    this.#withTools = templates.tool_use === undefined ? this.#plain : new ChatTemplate(templates.tool_use);
    this.#specialTokens = specialTokens;
  }

  get hasTemplate(): boolean {
    return this.#plain !== undefined;
  }

  #templateFor(tools: GenerateOptions['tools']): ChatTemplate {
    const template = tools ? this.#withTools : this.#plain;
    if (!template) throw new WeftError('unsupported', 'the model has no chat template: give the prompt as a text');
    if (tools && !template.source.includes('tools')) {
      throw new WeftError('unsupported', "the model's chat template has no place for tools");
    }
    return template;
  }

  /** The arguments are JSON data. */
  encode(given: readonly Message[], { tools: givenTools, templateVariables = {} }: GenerateOptions): number[] {
    const tools = givenTools?.length ? givenTools : undefined;
    const template = this.#templateFor(tools);
    const sources = `${this.#plain?.source}${this.#withTools?.source}`;
    this.#guards ??= new Guards(this.#tokenizer.addedTokens, sources);
    const { inAnswers, elsewhere } = this.#guards;
    const mask = new Mask(JSON.stringify([given, tools, templateVariables]) + sources);
    const messages = given.map(checkMessage);
    const text = template.render({
      ...this.#specialTokens,
      add_generation_prompt: true,
      ...(mask.apply({ ...templateVariables, tools: tools ?? null }, elsewhere) as object),
      messages: messages.map((message) => mask.apply(message, message.role === 'assistant' ? inAnswers : elsewhere)),
    });
    return this.#tokenizer.encodeMasked(text, (part) => mask.undo(part));
  }
}
