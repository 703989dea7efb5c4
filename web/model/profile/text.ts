// Figures and names as text for people.
import type { OperatorCall, ValueType } from '../../base/types.js';

/** Spells out what a terminal would obey: controls, line breaks, and marks that reverse the direction of text. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 3);
  return power === 0 ? `${bytes} B` : `${(bytes / 1000 ** power).toFixed(1)} ${' kMG'[power]}B`;
}

/** "float32[batch, 3]", "sequence of int64", or "-" for none. */
export function formatType(type: (Omit<ValueType, 'shape'> & { shape?: ValueType['shape'] | null }) | null): string {
  if (!type) return '-';
  const { dtype = 'unknown', shape, kind, keyDtype, optional } = type;
  const item = keyDtype ? `map from ${keyDtype} to ${dtype}` : dtype;
  const dims = shape && !keyDtype ? `[${shape.map((dim) => dim ?? '?').join(', ')}]` : '';
  return `${optional ? 'optional ' : ''}${kind === 'sequence' ? 'sequence of ' : ''}${item}${dims}`;
}

export const formatTypes = (types: OperatorCall['inputs']): string => types.map(formatType).join(', ');

export function formatCall({ op, name, device, parents, inputs, outputs, ms }: OperatorCall): string {
  const node = `${'  '.repeat(parents.length)}${op} "${name}"${device === 'webgpu' ? ' on the GPU' : ''}`;
  return printable(`${ms.toFixed(3).padStart(9)} ms  ${node}  (${formatTypes(inputs)}) -> ${formatTypes(outputs)}`);
}

/** `align` has an "l" or an "r" for each column. */
export function formatTable(rows: readonly (readonly string[])[], align: string): string {
  const cells = rows.map((row) => row.map(printable));
  const widths = [...align].map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number): string =>
    align[column] === 'r' ? cell.padStart(widths[column]) : cell.padEnd(widths[column]);
  return cells.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
