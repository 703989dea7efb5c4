// Writes the C++ table of the classes that `\p{Name}` may name, from this Node's Unicode data. The build runs it:
// node scripts/unicode-classes.mjs HEADER
import { writeFileSync } from 'node:fs';
import { main } from './process.mjs';

// RE2 has no class for unassigned characters, and text holds no surrogates.
const CATEGORIES = 'Cc Cf Co Ll Lm Lo Lt Lu Mc Me Mn Nd Nl No Pc Pd Pe Pf Pi Po Ps Sc Sk Sm So Zl Zp Zs'.split(' ');
// Those in everyday use, which Unicode's annex 31 recommends for identifiers.
const SCRIPTS =
  `Arabic Armenian Bengali Bopomofo Common Cyrillic Devanagari Ethiopic Georgian Greek Gujarati Gurmukhi Han
  Hangul Hebrew Hiragana Inherited Kannada Katakana Khmer Lao Latin Malayalam Myanmar Oriya Sinhala Tamil Telugu Thaana
  Thai Tibetan`.split(/\s+/);
const CODE_POINTS = 0x110000;

/**
 * The lengths of the runs of code points that are outside the class and inside it, in turn.
 * @param {string} property
 */
function runLengths(property) {
  const member = new RegExp(`\\p{${property}}`, 'u');
  const lengths = [];
  let start = 0;
  for (let code = 0; code <= CODE_POINTS; code++) {
    const inside = code < CODE_POINTS && member.test(String.fromCodePoint(code));
    if (inside === (lengths.length % 2 === 1)) continue;
    lengths.push(code - start);
    start = code;
  }
  return lengths;
}

/**
 * Seven bits to a byte, the lowest first, with the top bit set in all bytes but the last.
 * @param {number} value
 * @returns {number[]}
 */
const varint = (value) => (value < 0x80 ? [value] : [0x80 | (value & 0x7f), ...varint(value >> 7)]);

/**
 * @param {string} name
 * @param {string} property
 */
function row(name, property) {
  const bytes = runLengths(property).flatMap(varint);
  return `    {"${name}", {"${bytes.map((byte) => `\\x${byte.toString(16)}`).join('')}", ${bytes.length}}},\n`;
}

await main(import.meta.url, async ([header]) => {
  const rows = [...CATEGORIES.map((name) => row(name, name)), ...SCRIPTS.map((name) => row(name, `Script=${name}`))];
  const title = `// Generated from Unicode ${process.versions.unicode} by scripts/unicode-classes.mjs.`;
  writeFileSync(header, `${title}\nconstexpr UnicodeClass kUnicodeClasses[] = {\n${rows.join('')}};\n`);
});
