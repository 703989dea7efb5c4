// The tokenizer of a GGUF file, as llama.cpp reads it.
import { describe, WeftError } from '../../base/error.js';
import { type AddedToken, GPT2_WORDS, type MergeRank, type Step, splitBy, Tokenizer } from './tokenizer.js';

/** The file's keys that start with "tokenizer.". */
export type GgufKeys = Readonly<Record<string, unknown>>;

const TOKEN_TYPES = { unknown: 2, control: 3, userDefined: 4 };
const SPACE = '\u2581';

const wordsWith = (digits: string): string =>
  String.raw`'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD]|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

function casedWordsWith(ending: string, digits: string): string {
  const [lead, upper, lower] = [
    String.raw`[^\r\n\p{L}\p{N}]?`,
    String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`,
    String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`,
  ];
  const rest = String.raw` ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
  return `${lead}${upper}*${lower}+${ending}|${lead}${upper}+${lower}*${ending}|${digits}|${rest}`;
}

/** How a byte-level tokenizer cuts a text into words, by the names that `tokenizer.ggml.pre` has for it. */
interface Words {
  names: string[];
  patterns: string[];
  /** A word that is a token is taken whole, and a text starts with the first special token unless the file says not. */
  isLikeLlama3?: boolean;
}

const WORDS: Words[] = [
  {
    names: ['llama-bpe', 'llama3', 'llama-v3', 'falcon3'],
    patterns: [wordsWith(String.raw`\p{N}{1,3}`)],
    isLikeLlama3: true,
  },
  { names: ['dbrx', 'smaug-bpe'], patterns: [wordsWith(String.raw`\p{N}{1,3}`)] },
  { names: ['qwen2', 'deepseek-r1-qwen'], patterns: [wordsWith(String.raw`\p{N}`)] },
  { names: ['smollm', 'starcoder', 'refact', 'command-r'], patterns: [String.raw`\p{N}`, GPT2_WORDS] },
  { names: ['gpt-2', 'phi-2', 'mpt', 'olmo'], patterns: [GPT2_WORDS] },
  { names: ['tekken'], patterns: [casedWordsWith('', String.raw`\p{N}`)], isLikeLlama3: true },
  { names: ['gpt-4o'], patterns: [casedWordsWith("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", String.raw`\p{N}{1,3}`)] },
];

/** What differs between the two kinds of tokenizer. */
interface Kind {
  normalizer: Step | null;
  preTokenizer: Step | null;
  decoder: Step;
  settings: object;
  mergeRank: MergeRank;
  addsStart: boolean;
}

function listOf<T>(keys: GgufKeys, name: string, type: 'string' | 'number', length?: number): T[] {
  const list = keys[`tokenizer.ggml.${name}`];
  if (Array.isArray(list) && list.length >= (length ?? 0) && list.every((item) => typeof item === type)) return list;
  throw new WeftError('invalid-model', `the GGUF file's tokenizer.ggml.${name} is missing or damaged`);
}

function byteLevel(keys: GgufKeys): Kind {
  const name = keys['tokenizer.ggml.pre'];
  const words = WORDS.find(({ names }) => names.includes(name as string));
  if (!words) {
    const known = WORDS.flatMap(({ names }) => names).join(', ');
    throw new WeftError(
      'unsupported',
      `the GGUF file's tokenizer.ggml.pre is ${describe(name)}: expected one of ${known}`,
    );
  }
  const ranks = new Map<string, number>();
  for (const merge of listOf<string>(keys, 'merges', 'string')) if (!ranks.has(merge)) ranks.set(merge, ranks.size);
  return {
    normalizer: null,
    preTokenizer: {
      type: 'Sequence',
      pretokenizers: [...words.patterns.map(splitBy), { type: 'ByteLevel', use_regex: false }],
    },
    decoder: { type: 'ByteLevel' },
    settings: { ignore_merges: words.isLikeLlama3 },
    mergeRank: (left, right) => ranks.get(`${left} ${right}`),
    addsStart: words.isLikeLlama3 ?? false,
  };
}

/** SentencePiece merges the two pieces that make the token with the highest score, and among equals the leftmost. */
function sentencePiece(keys: GgufKeys, tokens: string[], added: AddedToken[]): Kind {
  const scores = listOf<number>(keys, 'scores', 'number', tokens.length);
  const rankOfScore = new Map([...new Set(scores)].sort((a, b) => b - a).map((score, rank) => [score, rank]));
  const ranks = new Map(tokens.map((token, id) => [token, rankOfScore.get(scores[id])]));
  for (const { content } of added) ranks.delete(content);
  const addsSpace = keys['tokenizer.ggml.add_space_prefix'] !== false;
  const replace = (from: string, content: string): Step => ({ type: 'Replace', pattern: { String: from }, content });
  const prefix = addsSpace ? [{ type: 'Prepend', prepend: SPACE }] : [];
  const strip = addsSpace ? [{ type: 'Strip', content: ' ', start: 1, stop: 0 }] : [];
  return {
    normalizer: { type: 'Sequence', normalizers: [...prefix, replace(' ', SPACE)] },
    preTokenizer: null,
    decoder: {
      type: 'Sequence',
      decoders: [replace(SPACE, ' '), { type: 'ByteFallback' }, { type: 'Fuse' }, ...strip],
    },
    settings: { byte_fallback: true, unk_token: tokens[(keys['tokenizer.ggml.unknown_token_id'] as number) ?? 0] },
    mergeRank: (left, right) => ranks.get(left + right),
    addsStart: true,
  };
}

function addedTokens(keys: GgufKeys, tokens: string[], stripsAfter: boolean): AddedToken[] {
  const types = keys['tokenizer.ggml.token_type'] ? listOf<number>(keys, 'token_type', 'number', tokens.length) : [];
  return tokens.flatMap((content, id) => {
    if (content === '' || !Object.values(TOKEN_TYPES).includes(types[id])) return [];
    const rstrip = stripsAfter && !['<unk>', '<s>', '<|endoftext|>'].includes(content);
    return [{ id, content, special: types[id] !== TOKEN_TYPES.userDefined, normalized: false, rstrip }];
  });
}

/** The token that one of the keys names, such as `bos`. */
export function tokenNamed(keys: GgufKeys, name: 'bos' | 'eos' | 'eot' | 'eom'): number | undefined {
  const isSentencePiece = keys['tokenizer.ggml.model'] === 'llama';
  const id =
    keys[`tokenizer.ggml.${name}_token_id`] ?? (isSentencePiece ? { bos: 1, eos: 2 }[name as string] : undefined);
  return typeof id === 'number' ? id : undefined;
}

export function ggufTokenizer(keys: GgufKeys, architecture: string | undefined): Tokenizer {
  const model = keys['tokenizer.ggml.model'];
  if (model !== 'gpt2' && model !== 'llama') {
    throw new WeftError(
      'unsupported',
      `the GGUF file's tokenizer.ggml.model is ${describe(model)}: expected "gpt2" or "llama"`,
    );
  }
  const tokens = listOf<string>(keys, 'tokens', 'string');
  // GGUF has no key for it, but the special tokens of Phi-3's tokenizer take the white space after them.
  const added = addedTokens(keys, tokens, architecture === 'phi3' && model === 'llama');
  const kind = model === 'gpt2' ? byteLevel(keys) : sentencePiece(keys, tokens, added);
  const start = tokens[tokenNamed(keys, 'bos') ?? -1];
  const addsStart = start !== undefined && (keys['tokenizer.ggml.add_bos_token'] ?? kind.addsStart);
  const template = [{ SpecialToken: { id: start, type_id: 0 } }, { Sequence: { id: 'A', type_id: 0 } }];
  return new Tokenizer(
    {
      added_tokens: added,
      normalizer: kind.normalizer,
      pre_tokenizer: kind.preTokenizer,
      model: {
        type: 'BPE',
        vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
        merges: [],
        ...kind.settings,
      },
      post_processor: addsStart ? { type: 'TemplateProcessing', single: template } : null,
      decoder: kind.decoder,
    },
    kind.mergeRank,
  );
}
