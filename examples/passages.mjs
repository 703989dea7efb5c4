// Turns a text file, as editors and spreadsheets save them, into passages to search.

/** @typedef {{ text: string, line: number, heading?: string }} Passage */

/** About a hundred tokens of English. One embedding blurs a text that is much longer. */
const MAX_LENGTH = 500;

/** An editor that wraps lines does so no earlier than this. */
const WRAPPED_LENGTH = 50;

/**
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export function decode(bytes) {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder('windows-1252').decode(bytes);
  }
}

/**
 * Cuts a long text between sentences, or failing that between words, or failing that anywhere.
 * @param {string} text
 * @returns {string[]}
 */
function shorten(text) {
  const piece = new RegExp(
    `.{1,${MAX_LENGTH}}$|.{1,${MAX_LENGTH}}(?:[.!?] |[。！？])|.{1,${MAX_LENGTH}} |.{1,${MAX_LENGTH}}`,
    'gsu',
  );
  return text.match(piece).map((part) => part.trim());
}

/**
 * Each line is a passage, unless it carries on a sentence that the line before left open.
 * @param {string} text
 * @returns {Passage[]}
 */
export function splitPassages(text) {
  const passages = [];
  let previous = '';
  for (const [index, raw] of text.split(/\r\n|\r|\n/).entries()) {
    const line = raw.replace(/\s+/g, ' ').trim();
    const carriesOn = previous.length >= WRAPPED_LENGTH && /[\p{L},;]$/u.test(previous) && /^\p{Ll}/u.test(line);
    if (carriesOn) passages.at(-1).text += ` ${line}`;
    else if (/[\p{L}\p{N}\p{Extended_Pictographic}]/u.test(line)) passages.push({ text: line, line: index + 1 });
    previous = line;
  }
  return passages.flatMap(({ text: whole, line }) => shorten(whole).map((part) => ({ text: part, line })));
}

/**
 * Headings are no passages, but each passage has those that it stands under.
 * @param {string} text
 * @returns {Passage[]}
 */
function splitMarkdown(text) {
  const lines = text.split(/\r\n|\r|\n/);
  const headingAt = [];
  let [titles, isCode] = [[], false];
  const body = lines.map((line, i) => {
    if (/^\s*(```|~~~)/.test(line)) isCode = !isCode;
    const [, hashes, title] = line.match(/^ {0,3}(#{1,6})\s+(.*?)(\s+#+)?\s*$/) ?? [];
    const underline = line.trim() && !lines[i - 1]?.trim() && lines[i + 1]?.match(/^(=+|-{2,})\s*$/)?.[1][0];
    const level = isCode ? 0 : (hashes?.length ?? { '=': 1, '-': 2 }[underline]);
    if (level) titles = Object.assign(titles.slice(0, level), { [level - 1]: title ?? line.trim() });
    headingAt.push(titles.filter(Boolean).join(' › '));
    return level ? '' : line;
  });
  return splitPassages(body.join('\n')).map((passage) => ({ ...passage, heading: headingAt[passage.line - 1] }));
}

/**
 * @param {Uint8Array} bytes
 * @param {string} file its name, for messages
 * @returns {Passage[]}
 */
export function parsePassages(bytes, file) {
  const text = decode(bytes);
  if (text.includes('\0') || /^(%PDF-|\{\\rtf)/.test(text))
    throw new Error(`${file} is not plain text: save it as .txt first`);
  const passages = /\.(md|markdown|mdx)$/i.test(file) ? splitMarkdown(text) : splitPassages(text);
  if (passages.length === 0) throw new Error(`${file} has no text to search`);
  return passages;
}
