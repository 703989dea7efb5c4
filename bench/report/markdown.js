// Tables as Markdown, which also reads well in a terminal, and their places in a page of the docs.
import { readFileSync, writeFileSync } from 'node:fs';

/** @typedef {{ name: string, title: string, header: string[], lines: string[][] }} Table */

/** @param {Table} table */
export function formatTable({ header, lines }) {
  const widths = header.map((_, column) => Math.max(3, ...[header, ...lines].map((line) => line[column].length)));
  const format = (line) =>
    `| ${line.map((cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]))).join(' | ')} |`;
  const rule = widths.map((width, i) => (i ? `${'-'.repeat(width - 1)}:` : '-'.repeat(width)));
  return [header, rule, ...lines].map(format).join('\n');
}

/**
 * Puts each table between the file's lines `<!-- bench NAME -->` and `<!-- end -->`, if it has them.
 * @param {string} file
 * @param {Table[]} tables
 */
export function updateTables(file, tables) {
  const updated = readFileSync(file, 'utf8').replace(/<!-- bench (\S+) -->.*?<!-- end -->/gs, (old, name) => {
    const table = tables.find((candidate) => candidate.name === name);
    return table ? `<!-- bench ${name} -->\n\n${formatTable(table)}\n\n<!-- end -->` : old;
  });
  writeFileSync(file, updated);
}
