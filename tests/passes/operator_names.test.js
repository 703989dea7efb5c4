// A misspelt name in a pass or a pattern would never match, and nothing else would show it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { publicOperators } from '../../scripts/operator-docs.mjs';
import { root } from '../../scripts/process.mjs';

const NAME = String.raw`(?:[a-z]+\.)*[A-Z][A-Za-z0-9]+`;
const LIST = `${NAME}(?:/${NAME})*`;

/** The string literals of a source, with adjacent ones joined. */
function literalsOf(source) {
  const joined = source.replace(/^\s*\/\/.*/gm, '').replace(/"\s*\n\s*"/g, '');
  return [...joined.matchAll(/"((?:[^"\\\n]|\\.)*)"/g)].map(([, text]) => text);
}

function sourcesIn(folder) {
  return readdirSync(join(root, folder), { recursive: true })
    .filter((file) => /\.(h|cpp)$/.test(file))
    .map((file) => [join(folder, file), readFileSync(join(root, folder, file), 'utf8')]);
}

/** A literal names operators if it is only a list of them, or where a pattern gives one its inputs. */
function namesIn(source) {
  const lists = literalsOf(source).flatMap(
    (text) => text.match(new RegExp(`^${LIST}$|${LIST}(?=(:\\d)?[!?]*\\()`, 'g')) ?? [],
  );
  return lists.flatMap((list) => list.split('/'));
}

test('names are found in comparisons, lists and patterns', () => {
  const source = 'op == "Relu"; is_one_of(op, "Add/"\n "weft.Conv"); {"Mul(x, a=Sub/Div!(x, _))"}; fail("Bad input");';
  expect(namesIn(source)).toEqual(['Relu', 'Add', 'weft.Conv', 'Mul', 'Sub', 'Div']);
});

test('every operator that a pass, a session or a gradient names exists', async () => {
  const internal = sourcesIn('src/ops').flatMap(([, source]) =>
    namesIn(source).filter((name) => name.startsWith('weft')),
  );
  const otherWords = ['NOTSET', 'VALID', 'SAME', 'DCR', 'NaN', 'Input'];
  const known = new Set([...(await publicOperators()).map(({ name }) => name), ...internal, ...otherWords]);
  const unknown = ['src/exec', 'src/passes', 'src/train', 'src/session'].flatMap(sourcesIn).flatMap(([file, source]) =>
    namesIn(source)
      .filter((name) => !known.has(name))
      .map((name) => `${file}: ${name}`),
  );
  expect([...new Set(unknown)]).toEqual([]);
});
