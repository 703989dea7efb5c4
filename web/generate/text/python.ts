// Models are trained on templates that Python rendered, so values must be printed as Python prints them.
import type { RuntimeValue } from '../libraries/jinja.js';

const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function quoted(text: string): string {
  const escaped = text.replace(/[\\\n\r\t]/g, (character) => ESCAPES[character]);
  return text.includes("'") && !text.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`;
}

const asItem = (item: RuntimeValue): string =>
  typeof item.value === 'string' ? quoted(item.value) : (asPythonPrints(item) ?? String(item));

/** Undefined for a value that the library prints the same. */
export function asPythonPrints({ type, value }: RuntimeValue): string | undefined {
  if (type === 'NullValue') return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (Array.isArray(value)) return `[${value.map(asItem).join(', ')}]`;
  if (!(value instanceof Map)) return undefined;
  return `{${Array.from(value, ([key, item]) => `${quoted(key)}: ${asItem(item)}`).join(', ')}}`;
}
