// Reads labelled texts from a CSV or TSV file, as spreadsheets save them.
import { readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { decode } from './passages.mjs';

/** @typedef {{ label: string, text: string }} Sample */
/** @typedef {{ cells: string[], line: number }} Row */
/** @typedef {{ header?: boolean, label?: string, text?: string }} Layout a column is a name, or a number from 1 */

const DELIMITERS = { '\t': 'tabs', ',': 'commas', ';': 'semicolons' };
const USUAL_NAMES = {
  label: /^(label|class|category|target|tag|intent|sentiment|topic|type)s?$/i,
  text: /^(text|sentence|message|content|body|review|comment|description)s?$/i,
};

const tidy = (cell) => cell.normalize().replace(/\s+/g, ' ').trim();
const keyOf = (label) => tidy(label).toLowerCase();

/** @type {(text: string, options: object) => Row[]} */
function parseRows(text, options) {
  const lenient = { relax_quotes: true, relax_column_count: true, record_delimiter: ['\r\n', '\n', '\r'] };
  const rows = parse(text, { ...lenient, ...options, info: true }).map(({ record, info }) => ({
    cells: record,
    line: info.lines,
  }));
  return rows.filter(({ cells }) => cells.some((cell) => cell.trim()));
}

/** @type {(text: string, file: string) => Row[]} */
function readRows(text, file) {
  // Excel's own way to name the delimiter.
  const named = text.match(/^sep=(.)\r?\n/)?.[1];
  const firstRow = (delimiter) =>
    parseRows(text, { delimiter, to: 1, skip_empty_lines: true, skip_records_with_error: true })[0];
  const splitting = Object.keys(DELIMITERS).filter((each) => firstRow(each)?.cells.length > 1);
  const candidates = named ? [named] : /^[^\n\r]*\t/.test(text.trimStart()) ? ['\t'] : splitting;
  if (candidates.length === 0)
    throw new Error(
      `${file} has no columns: expected a label and a text on each line, between tabs, commas or semicolons`,
    );
  const readings = candidates.map((delimiter) => {
    // Programs that write tabs often quote nothing, and a text may then start with a quotation mark.
    const quotesAll = text.split(/[\t\r\n]/).every((cell) => !cell.startsWith('"') || cell.endsWith('"'));
    const hasBreaks = /(^|\t)"([^"\t]|"")*\n([^"\t]|"")*"(\t|\r?$)/m.test(text);
    const quote = delimiter !== '\t' || quotesAll || hasBreaks ? '"' : false;
    try {
      const rows = parseRows(text, { delimiter, quote, from_line: named ? 2 : 1 });
      const odd = rows.find(({ cells }) => cells.length !== rows[0].cells.length);
      if (!odd) return { delimiter, rows };
      return { problem: `line ${odd.line} has ${odd.cells.length} columns, but the first has ${rows[0].cells.length}` };
    } catch (error) {
      return { problem: error.message };
    }
  });
  const sound = readings.filter(({ rows }) => rows);
  if (sound.length === 0) throw new Error(`${file}: ${readings[0].problem}`);
  if (sound.length === 1) return sound[0].rows;
  const both = sound.map(({ delimiter }) => DELIMITERS[delimiter]).join(' and ');
  throw new Error(`${file} is ambiguous: ${both} both make columns. Start it with the line sep=, or sep=;`);
}

/** @type {(rows: Row[], layout: Layout, file: string) => { label: number, text: number }} */
function findColumns(rows, layout, file) {
  const names = rows[0].cells.map(keyOf);
  const find = (role) => {
    const wanted = layout[role];
    if (wanted === undefined) return names.findIndex((name) => USUAL_NAMES[role].test(name));
    const index = /^\d+$/.test(wanted) ? wanted - 1 : names.indexOf(keyOf(wanted));
    if (!(index in names)) throw new Error(`${file} has no column ${wanted}: its first line has ${names.join(', ')}`);
    return index;
  };
  const [label, text] = [find('label'), find('text')];
  if (label >= 0 && text >= 0) return { label, text };
  if (names.length === 2) {
    // Labels repeat, and texts do not.
    const [first, second] = [0, 1].map((column) => new Set(rows.map(({ cells }) => keyOf(cells[column]))).size);
    const guess = label >= 0 ? label : text >= 0 ? 1 - text : Number(second < first);
    return { label: guess, text: 1 - guess };
  }
  throw new Error(`${file} is ambiguous: it has ${names.length} columns. Choose two with --label and --text`);
}

/** @type {(rows: Row[], columns: { label: number, text: number }, layout: Layout, file: string) => boolean} */
function hasHeader([first, ...rest], columns, layout, file) {
  if (layout.header !== undefined) return layout.header;
  const label = first.cells[columns.label];
  if (rest.some(({ cells }) => keyOf(cells[columns.label]) === keyOf(label))) return false;
  const isNamed = (role) => /\D/.test(layout[role] ?? '') || USUAL_NAMES[role].test(tidy(first.cells[columns[role]]));
  if (isNamed('label') || isNamed('text')) return true;
  throw new Error(
    `${file} is ambiguous: no other line has the label "${label}", so the first may be a header. Give --header or --no-header`,
  );
}

/**
 * Labels that differ only in case or spacing are one, spelt as it first is.
 * @param {string} file
 * @param {Layout} [layout]
 * @returns {Sample[]}
 */
export function readSamples(file, layout = {}) {
  const rows = readRows(decode(readFileSync(file)), file);
  const columns = findColumns(rows, layout, file);
  const spellings = new Map();
  return rows.slice(Number(hasHeader(rows, columns, layout, file))).map(({ cells, line }) => {
    const [label, text] = [tidy(cells[columns.label]), cells[columns.text].trim()];
    if (!label || !text) throw new Error(`line ${line} of ${file} has no ${label ? 'text' : 'label'}`);
    if (!spellings.has(keyOf(label))) spellings.set(keyOf(label), label);
    return { label: spellings.get(keyOf(label)), text };
  });
}
