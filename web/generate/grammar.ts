// Says which tokens keep a text within a JSON Schema. The library is large, so it is fetched at the first schema.
import type * as XGrammar from '@mlc-ai/web-xgrammar';
import { WeftError, wrapError } from '../base/error.js';
import type { Published } from './published.js';
import { Constraint, maskOf } from './schema/constraint.js';
import { grammarOf } from './schema/grammar.js';

const MOST_KEPT = 8;

interface Started {
  library: typeof XGrammar;
  vocabulary: XGrammar.TokenizerInfo;
  compiler: XGrammar.GrammarCompiler;
  usable: Uint8Array;
}

export class Grammars {
  readonly #url: string;
  readonly #published: Published;
  /** By their schemas, the latest last. */
  readonly #compiled = new Map<string, XGrammar.CompiledGrammar>();
  #started: Started | undefined;

  constructor(url: string, published: Published) {
    this.#url = url;
    this.#published = published;
  }

  async #start(): Promise<Started> {
    const { tokenizer, endings } = this.#published;
    const ends = [...endings].filter((token) => tokenizer.vocabulary[token] !== undefined);
    if (!tokenizer.spelling || ends.length === 0) {
      throw new WeftError(
        'unsupported',
        'a schema needs a tokenizer that can spell any byte, and a token that ends a text',
      );
    }
    const library: typeof XGrammar = await import(/* webpackIgnore: true */ /* @vite-ignore */ this.#url).then(
      (module) => module.default,
      (error) =>
        Promise.reject(wrapError('io', 'cannot load xgrammar.js; say where it is with configure({ wasmUrl })', error)),
    );
    // The library allows no token that is empty.
    const tokens = Array.from(tokenizer.vocabulary, (token) => token ?? '');
    for (const { id } of tokenizer.addedTokens) tokens[id] = '';
    const vocabulary = await library.TokenizerInfo.createTokenizerInfo(
      tokens,
      tokenizer.spelling,
      false,
      tokens.length,
      ends,
    );
    const usable = maskOf([...ends, ...[...tokens.keys()].filter((id) => tokens[id] !== '')], tokens.length);
    return {
      library,
      vocabulary,
      usable,
      compiler: await library.GrammarCompiler.createGrammarCompiler(vocabulary, false),
    };
  }

  async #compile({ compiler }: Started, schema: object | boolean): Promise<XGrammar.CompiledGrammar> {
    const text = JSON.stringify(schema);
    const grammar = this.#compiled.get(text) ?? (await compiler.compileGrammar(grammarOf(schema)));
    this.#compiled.delete(text);
    for (const [oldText, old] of [...this.#compiled].slice(0, 1 - MOST_KEPT)) {
      this.#compiled.delete(oldText);
      old.dispose();
    }
    this.#compiled.set(text, grammar);
    return grammar;
  }

  async constrain(schema: object | boolean): Promise<Constraint> {
    try {
      this.#started ??= await this.#start();
      const { library, usable } = this.#started;
      const matcher = await library.GrammarMatcher.createGrammarMatcher(await this.#compile(this.#started, schema));
      return new Constraint(matcher, this.#published, usable);
    } catch (error) {
      throw wrapError('unsupported', 'cannot enforce the schema', error);
    }
  }

  dispose(): void {
    for (const grammar of this.#compiled.values()) grammar.dispose();
    this.#compiled.clear();
    this.#started?.compiler.dispose();
    this.#started?.vocabulary.dispose();
    this.#started = undefined;
  }
}
