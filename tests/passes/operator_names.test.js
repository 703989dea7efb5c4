// A misspelt name in a pass, a pattern or a table would never match, and nothing else would show it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { allOperators } from '../../scripts/operator-docs.mjs';
import { root } from '../../scripts/process.mjs';

const NAME = String.raw`(?:[a-z]+\.)*[A-Z][A-Za-z0-9]+`;
const ONLY_NAMES = new RegExp(`^${NAME}(?:[/ ]${NAME})*$`);
/** Sources in which a capitalised word is seldom an operator, so that only NAME_PLACES count. */
const HAS_OWN_WORDS = /^(src\/(core|ops)|bindings)\//;
/** In a pattern, whatever is given inputs, except a `@part`. */
const BEFORE_INPUTS = /(?<![@\w./])[A-Za-z][\w./]*(?=(:\d)?[!?]*\((?!\)))/g;
/** Where only an operator's name can stand, however it is spelt. */
const NAME_PLACES = {
  cpp: /(?:(?:\bops?(?:\(\))? [!=]?=|\bname [!=]=(?= "[A-Z])) |\b(?:is|ctx\.apply|find_op|require_op|find_rule)\(|\bis_one_of\((?![^{"]*(?:text|type|as_string\(\)|input),)[^{"]*\{)((?:"[^"]*",?\s*)+)/g,
  ts: /(?:\bop(?::| [!=]==) |\b(?:applyOperator|typeLiteral)\()('[^']*')/g,
};

/** Operators with no row, which import rewrites or export only dates. */
const WITHOUT_ROWS = ['DynamicSlice', 'ImageDecoder', 'ParametricSoftplus', 'ScaledTanh', 'Scatter', 'Upsample'];
/** Words that look like an operator's name: values of attributes, headings and the like. */
const OTHER_WORDS = [
  'Any',
  'Cs',
  'DCR',
  'ForCausalLM',
  'ForConditionalGeneration',
  'Infinity',
  'Input',
  'NaN',
  'NOTSET',
  'ORTM',
  'SAME',
  'TFL3',
  'VALID',
  'WEFT',
  'operator',
  'weft.',
];

function sourcesIn(folder) {
  return readdirSync(join(root, folder), { recursive: true })
    .filter((file) => /\.(h|cpp|ts)$/.test(file))
    .map((file) => [join(folder, file), readFileSync(join(root, folder, file), 'utf8')]);
}

/** The operators that a source names. */
function namesIn(file, source) {
  const code = source.replace(/(^\s*#include|(^|\s)\/\/ ).*/gm, '').replace(/"\s*\n\s*"/g, '');
  const isCpp = !file.endsWith('.ts');
  const lists = [...code.matchAll(isCpp ? NAME_PLACES.cpp : NAME_PLACES.ts)].map(([, quoted]) => quoted);
  const literals = isCpp ? [...code.matchAll(/'(?:[^'\\]|\\.)'|"((?:[^"\\\n]|\\.)*)"/g)] : [];
  for (const [, text = ''] of literals) {
    if (!HAS_OWN_WORDS.test(file) && ONLY_NAMES.test(text)) lists.push(text);
    if (file.startsWith('src/passes')) lists.push(...(text.match(BEFORE_INPUTS) ?? []));
  }
  return new Set(lists.flatMap((list) => list.match(/[\w.]+/g) ?? []));
}

test.each([
  ['src/a.cpp', 'if (node.op == "Relu" || op != "tanh") fail("Bad input");', ['Relu', 'tanh']],
  ['src/a.cpp', 'is_one_of(node.op, {"add",\n "weft.conv"})', ['add', 'weft.conv']],
  ['src/a.cpp', '{"Max Min "\n "com.microsoft.Gelu", rule}', ['Max', 'Min', 'com.microsoft.Gelu']],
  ['src/a.cpp', `c == '"' ? emit(graph, "Cast") : g.is("lstm")`, ['lstm', 'Cast']],
  ['src/passes/a.cpp', '{"Mul(x, a=Sub/div!(@part(x), MaxPool:1?(_)))"}', ['Mul', 'Sub', 'div', 'MaxPool']],
  ['web/a.ts', "applyOperator('Shape', [x]); add({ op: 'If' }); op === 'Loop'", ['Shape', 'If', 'Loop']],
])('names are found in %s: %s', (file, source, names) => {
  expect([...namesIn(file, source)]).toEqual(names);
});

test('every operator that the sources name exists', async () => {
  const exceptions = [...WITHOUT_ROWS, ...OTHER_WORDS];
  const known = new Set([...(await allOperators()).map(({ name }) => name), ...exceptions]);
  const uses = ['src', 'bindings', 'web']
    .flatMap(sourcesIn)
    // These files hold no graph, and the names of their types look like those of operators.
    .filter(([file]) => !file.startsWith('src/formats/weights'))
    .flatMap(([file, source]) => [...namesIn(file, source)].map((name) => ({ file, name })));
  expect(uses.filter(({ name }) => !known.has(name)).map(({ file, name }) => `${file}: ${name}`)).toEqual([]);
  // An exception that nothing needs could only hide a mistake.
  expect(exceptions.filter((word) => !uses.some(({ name }) => name === word))).toEqual([]);
});
