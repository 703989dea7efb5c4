// What a generator's worker does beside holding models.
import type { LoadRequest } from '../worker/protocol.js';
import { type Context, objects, receiveLoad } from '../worker/serve.js';
import { type LocalGenerator, loadLocalGenerator } from './local.js';
import type { GenerateOptions, Prompt } from './types.js';

type Call = Context<LocalGenerator>;

export const GENERATOR_METHODS = {
  async loadGenerator(context: Call, request: LoadRequest) {
    const generator = await loadLocalGenerator(context.host, ...receiveLoad(context, request));
    objects.set(context.id, { object: generator });
    return { contextLength: generator.contextLength, device: generator.device };
  },

  complete: ({ target, controller, emit }: Call, prompt: Prompt, options: GenerateOptions, wantsPieces: boolean) =>
    target.complete(prompt, { ...options, signal: controller?.signal }, wantsPieces ? emit : undefined),

  score: ({ target, controller }: Call, tokens: number[]) => target.score(tokens, controller?.signal),

  encode: ({ target }: Call, text: string) => target.encode(text),

  decode: ({ target }: Call, tokens: number[]) => target.decode(tokens),
};

export type GeneratorMethod = keyof typeof GENERATOR_METHODS;
