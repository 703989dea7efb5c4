// Markdown tables, printed a row at a time, as the docs quote them.

/** @param {(string | number)[]} cells */
export const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);

/** @param {string[]} titles */
export function printHeader(titles) {
  console.log();
  printRow(titles);
  printRow(titles.map(() => '---'));
}
