// Regular expressions, against RE2 as native onnxruntime runs it.
import { expectRefusal } from '../formats/support.js';
import { expectClose } from '../support/compare.js';
import { model, node, operatorModel, tensorOf } from '../support/onnx.js';
import { checkModel, checkOp, runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const TOKENIZER = 'com.microsoft.Tokenizer';
const PLAIN = { mark: 0, mincharnum: 1, pad_value: '#' };
const { raw } = String;

const text = (values, shape = [values.length]) => tensorOf(values, shape, 'string');
const checkMatch = (pattern, values) => checkOp('RegexFullMatch', [text(values)], { pattern });
const checkTokens = (attrs, values, shape) => checkOp(TOKENIZER, [text(values, shape)], { ...PLAIN, ...attrs });
const charactersIn = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, i) => String.fromCodePoint(first + i));

describe('syntax', () => {
  const samples = [
    '',
    'ab',
    'aab',
    'aB',
    'AB',
    'abab',
    'a\nb',
    'a b',
    'a.*',
    'a{',
    'a{,2}',
    'a{01}',
    'a{1',
    'aaa',
    '𝄞',
  ];
  const texts = [...samples, ...charactersIn(1, 0x7f), ...'éÉßẞſKςσΣıİǅ'];

  test.each(
    raw`a|b| (|a)b a*b a+?b (ab){2} a{1,}b a{0}b a{2,3}? (a*)*b (a|)+ ()* a{ a{,2} a{01} a{1 . (?s). a.b (?s:a.)b ^ab$ a^b
      a$\nb (?m)a$\n^b \Aab\z a\b.b a\Bb \B ^* \Qa.*\E \Qa.* \Qab\E*b (?P<x>a)b (?<x>a)b (?U)a+b (?i)ab a(?i)b (a(?i))b
      (?i:a)B (?i)a(?-i)B x(?i)|ab \x41 \x{1d11e} \101 \11 \a|\f|\n|\r|\t|\v \.|\_|\- ] } []a] [^]a] [a-] [-a] [a-c-e] [\d-x]
      [\x41-\x{43}] [^a] [[a] [[:a] [^\D] [\W\d] [^\s\w] \d \D \s \S \w \W \pL \PL \p{Lu} \p{^Lu} \P{^Lu} \p{Any} [^\pL\pN]
      (?i)k (?i)s (?i)i (?i)ß (?i)σ (?i)ǆ (?i)[^k] (?i)[j-t] (?i)\w (?i)\W (?i)\p{Lu} (?i)\P{Lu} (?i)[[:^lower:]]`.split(
      /\s+/,
    ),
  )('%s', (pattern) => checkMatch(pattern, texts));

  test.each('alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit'.split(' '))(
    '[:%s:]',
    async (name) => {
      await checkMatch(`[[:${name}:]]`, texts);
      await checkMatch(`[[:^${name}:]]`, texts);
    },
  );

  test('the empty pattern', () => checkMatch('', texts));
});

describe('Unicode', () => {
  // RE2 may know an older Unicode than the build did, so these are the characters that both know.
  let known;
  beforeAll(async () => {
    const all = [...charactersIn(1, 0x33ff), ...charactersIn(0xa000, 0xe0ff), ...charactersIn(0xf900, 0x104ff)];
    const valid = [...all, ...charactersIn(0x1f600, 0x1f64f), '\u{20000}'].filter((c) => c.isWellFormed());
    const { bytes, feeds } = operatorModel('RegexFullMatch', [text(valid)], { pattern: raw`[\pC\pL\pM\pN\pP\pS\pZ]` });
    const { y0 } = await runNative(bytes, feeds);
    known = valid.filter((_, i) => y0.data[i]);
  });

  test.each('L Lu Lt M Mc N Nd P Pd S Sc Z Zs C Cf Arabic Cyrillic Greek Han Hangul Hiragana Latin Thai'.split(' '))(
    '\\p{%s}',
    (name) => checkMatch(`\\p{${name}}`, known),
  );

  test('other cases', () =>
    checkMatch(raw`(?i)[\x{100}-\x{17f}\x{391}-\x{3a9}\x{410}-\x{42f}\x{10400}-\x{10410}]`, known));
});

describe('random patterns', () => {
  const random = rng(9);
  const ATOMS = raw`a a b b é . [ab] [^a] \w \s \pL (?i:A) \n`.split(' ');
  const ASSERTIONS = raw`^ $ \b (?m:^) (?m:$)`.split(' ');
  const list = (min, max, make) => Array.from({ length: random.int(min, max) }, make);

  function pattern(depth) {
    const atom = () => (depth > 0 && random.int(0, 2) === 0 ? `(${pattern(depth - 1)})` : random.pick(ATOMS));
    const repeat = () => random.pick(['', '', '', '*', '+', '?', '*?', '{2}', '{0,2}', '{2,}']);
    const item = () => (random.int(0, 9) === 0 ? random.pick(ASSERTIONS) : atom() + repeat());
    return list(1, 2, () => list(1, 3, item).join('')).join('|');
  }
  const texts = (longest) => list(40, 40, () => list(0, longest, () => random.pick([...'aaabbAé \n'])).join(''));

  test('match as in RE2', async () => {
    for (let i = 0; i < 150; i++) await checkMatch(pattern(2), texts(5));
  });

  test('find the tokens that RE2 finds', async () => {
    for (let i = 0; i < 150; i++)
      await checkTokens({ tokenexp: `(${pattern(2)})`, mincharnum: random.int(1, 3) }, texts(12));
  });

  test('separate as in RE2', async () => {
    for (let i = 0; i < 150; i++) {
      await checkTokens({ separators: list(1, 2, () => pattern(1)), mincharnum: random.int(1, 2) }, texts(12));
    }
  });
});

describe('Tokenizer', () => {
  const sentences = ['The red hen, and the café.', '', 'Привет;мир 42\nx', ' ; '];

  describe.each([0, 1])('with mark %i', (mark) => {
    test.each([
      { tokenexp: '[a-zA-Z0-9_]+' },
      { tokenexp: raw`\b\w\w+\b` },
      { tokenexp: raw`[\pL\pN]+`, mincharnum: 3, pad_value: '' },
      { tokenexp: 'e|en|he' },
      { tokenexp: '.' },
      { tokenexp: 'nothing' },
      { separators: [''] },
      { separators: [' ', '[.]', raw`\?`, ',', ';'] },
      { separators: [raw`\s+`], mincharnum: 4 },
    ])('%j', async (attrs) => {
      await checkTokens({ ...attrs, mark }, sentences);
      await checkTokens({ ...attrs, mark }, sentences, [2, 2]);
    });
  });

  test('of no texts still adds an axis', async () => {
    expectClose(await runOperator(TOKENIZER, [text([])], { ...PLAIN, tokenexp: 'a' }), [text([], [0, 0])]);
  });

  test("feeds TfIdfVectorizer, as in scikit-learn's pipelines", async () => {
    const grams = {
      min_gram_length: 1,
      max_gram_length: 1,
      max_skip_count: 0,
      ngram_counts: [0],
      ngram_indexes: [0, 1],
    };
    const nodes = [
      node(TOKENIZER, 'x', 'tokens', { ...PLAIN, tokenexp: '[a-zA-Z0-9_]+' }),
      node('TfIdfVectorizer', 'tokens', 'y', { ...grams, mode: 'TF', pool_strings: ['red', 'hen'] }),
    ];
    const bytes = model({ nodes, inputs: { x: { dtype: 'string', shape: ['n'] } }, outputs: ['y'] });
    const { y } = await checkModel(bytes, { x: text(['red red hen', 'a fox']) });
    expectClose(y, tensorOf([2, 1, 0, 0], [2, 2]));
  });

  test.each([
    [{}, /separators or a tokenexp/],
    [{ tokenexp: 'a', mincharnum: 0 }, /mincharnum is 0/],
    [{ tokenexp: '.', mincharnum: 2 }, /each token is one character/],
    [{ separators: [' ', '('] }, /no closing \)/],
    [{ separators: Array(1001).fill('a') }, /more than 1000 separators/],
    [{ separators: Array(30).fill('a{1000}') }, /limit of 20000 states/],
  ])('refusal %#', (attrs, message) =>
    expect(runOperator(TOKENIZER, [text(['a'])], { ...PLAIN, ...attrs })).rejects.toThrow(message),
  );
});

describe('no pattern hangs a run', () => {
  const long = 'a'.repeat(300_000);

  test.each(['(a*)*b', '(a|aa)+b', '(a?){30}a{30}b', 'b(.*a){20}'])(
    '%s, which backtracking never finishes',
    async (pattern) => {
      const [y] = await runOperator('RegexFullMatch', [text([long])], { pattern });
      expect([...y.data]).toEqual([0]);
    },
  );

  // Each search for the next token would read to the end of the text, or to its start.
  test.each(['a*b|a', 'ba*|a'])('the tokens of %s', async (tokenexp) => {
    const [y] = await runOperator(TOKENIZER, [text([long])], { ...PLAIN, tokenexp });
    expect(y.shape).toEqual([1, long.length]);
  });

  test('a long chain of empty steps', () => checkMatch('(?:a?b?c?d?){1000}', ['', 'abd', 'x']));
});

test.each([
  ['(?=a)', 'unsupported', /a lookahead/],
  ['(?<!a)', 'unsupported', /a lookbehind/],
  [raw`(a)\1`, 'unsupported', /a backreference/],
  ['a++', 'unsupported', /possessive/],
  ['(?u)a', 'unsupported', /\(\?u/],
  [raw`\C`, 'unsupported', /the escape \\C/],
  [raw`\p{Linear_B}`, 'unsupported', /Unicode class "Linear_B"/],
  [raw`\p{}`, 'unsupported', /Unicode class ""/],
  ['[[:vowel:]]', 'unsupported', /\[:vowel:\]/],
  ['(a', 'invalid-model', /no closing \)/],
  ['a)', 'invalid-model', /a \) with no \(/],
  ['[a', 'invalid-model', /no closing \]/],
  ['[b-a]', 'invalid-model', /out of order/],
  ['*a', 'invalid-model', /repetition of nothing/],
  ['a{1001}', 'invalid-model', /above 1000/],
  ['a\\', 'invalid-model', /unexpected end/],
  [raw`\x{110000}`, 'invalid-model', /no character/],
  ['((a{1000}){1000}){1000}', 'limit', /limit of 20000 states/],
  [raw`\pL`.repeat(1000), 'limit', /limit of 20000 states/],
  ['('.repeat(100_000), 'limit', /more than 100 deep/],
])('bad pattern %# is refused at load', (pattern, code, message) =>
  expectRefusal(operatorModel('RegexFullMatch', [text(['a'])], { pattern }).bytes, code, message),
);
