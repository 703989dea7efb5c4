// Operators on text, against native onnxruntime and JavaScript's own case mappings.
import { expectClose } from '../support/compare.js';
import { floats, tensorOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { ints, runOp, times } from './movement-cases.js';

const text = (values, shape = [values.length]) => tensorOf(values, shape, 'string');

test('StringConcat broadcasts', () => checkOp('StringConcat', [text(['a', ''], [2, 1]), text(['', 'é', '𝄞'])]));

describe('StringSplit', () => {
  test.each([{}, { maxsplit: 1 }, { delimiter: '--' }, { delimiter: ' ', maxsplit: 2 }])('%j', (attrs) =>
    checkOp('StringSplit', [text(['a b  c', '  é--f', '--x----y', 'z'], [2, 2])], attrs, { outputs: 2 }),
  );

  test('any whitespace separates, and a blank string has no parts', async () =>
    expectClose(await runOp('StringSplit', [text(['a\tb\n', ' '])], {}, { outputs: 2 }), [
      text(['a', 'b', '', ''], [2, 2]),
      ints(2, 0),
    ]));
});

describe('StringNormalizer', () => {
  const words = ['The', 'Élan', 'ПРИВЕТ', 'Δέλτα', '日本', '𐐀𐐨', ''];
  const normalize = async (values, attrs) => (await runOp('StringNormalizer', [text(values)], attrs))[0].data;

  test('changes the case of any script', async () => {
    expect(await normalize(words, { case_change_action: 'LOWER' })).toEqual(words.map((word) => word.toLowerCase()));
    expect(await normalize(words, { case_change_action: 'UPPER' })).toEqual(words.map((word) => word.toUpperCase()));
    expect(await normalize(['Iİ'], { case_change_action: 'LOWER', locale: 'tr_TR' })).toEqual([
      'Iİ'.toLocaleLowerCase('tr'),
    ]);
  });

  test('drops stop words, in any case unless told otherwise', async () => {
    const stopwords = ['élan', 'The'];
    expect(await normalize(words, { stopwords })).toEqual(words.slice(2));
    expect(await normalize(words, { stopwords, is_case_sensitive: 1 })).toEqual(words.slice(1));
  });
});

describe('TfIdfVectorizer', () => {
  function settings(random, dtype) {
    const grams = [1, 2, 3].map((n) =>
      random.shuffle(times(3 ** n, (i) => times(n, (d) => Math.floor(i / 3 ** d) % 3))).slice(0, 2 * n),
    );
    const pool = grams.flat(2);
    const shortest = random.int(1, 3);
    return {
      min_gram_length: shortest,
      max_gram_length: random.int(shortest, 3),
      max_skip_count: random.pick([0, 1, 30]),
      ngram_counts: [0, 2, 10],
      ngram_indexes: random.shuffle(times(12, (i) => i)),
      weights: floats(times(12, () => random.float())),
      ...(dtype === 'string' ? { pool_strings: pool.map((token) => `s${token}`) } : { pool_int64s: pool }),
    };
  }

  test.each(['TF', 'IDF', 'TFIDF'])('%s of integers and strings', async (mode) => {
    const random = rng(1);
    for (let i = 0; i < 12; i++) {
      const dtype = random.pick(['int32', 'int64', 'string']);
      const x = random.tensor(random.pick([[1], [23], [3, 17]]), dtype, { min: 0, max: 3 });
      await checkOp('TfIdfVectorizer', [x], { mode, ...settings(random, dtype) });
    }
  });

  test.each([
    [{ ngram_counts: [0, 3, 10] }, /whole n-grams/],
    [{ ngram_indexes: [0] }, /12 n-grams, but there are 1 ngram_indexes/],
    [{ min_gram_length: 0 }, /cannot make n-grams/],
  ])('refuses %j', (change, message) =>
    expect(
      runOp('TfIdfVectorizer', [ints(1)], { mode: 'TF', ...settings(rng(2), 'int64'), ...change }),
    ).rejects.toThrow(message),
  );
});
