// Rewrites the tables of docs/operators.md, web/ops/operators.ts and web/ops/input-types.ts from the built engine's
// registry: node scripts/operator-docs.mjs
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { INPUT_TYPES, renderInputTypes, renderSource, SOURCE } from './generate/operator-types.mjs';
import { main, root } from './process.mjs';

export const PAGE = join(root, 'docs', 'operators.md');

const MARK = '<!-- The rest is generated from the registry by scripts/operator-docs.mjs. -->';
const VARIADIC = '65535';

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {string} domain
 * @property {string} type the name without its domain
 * @property {number[]} inputs the least and the most
 * @property {number[]} outputs
 * @property {string[]} inputTypes for each input "data", "sizes" or a dtype
 * @property {string[]} attributes with their defaults
 * @property {string} gradient "yes", or "zero" or "error" with the reason
 */

/** @returns {Promise<Row[]>} */
export async function allOperators() {
  const [{ nodeHost }, { getEngine }] = await Promise.all([
    import('../dist/engine/node-host.js'),
    import('../dist/engine/engines.js'),
  ]);
  const listing = (await getEngine(nodeHost)).call((native) => native.listOperators());
  return listing
    .trim()
    .split('\n')
    .map((line) => {
      const [signature, gradient, inputTypes] = line.split('|');
      const [name, ...words] = signature.trim().split(/ +/);
      const counts = words.slice(0, 4).map((count) => (count === VARIADIC ? Infinity : Number(count)));
      const dot = name.lastIndexOf('.');
      const domain = dot < 0 ? 'ai.onnx' : name.slice(0, dot);
      const type = name.slice(dot + 1);
      return {
        name,
        domain,
        type,
        inputs: counts.slice(0, 2),
        outputs: counts.slice(2),
        inputTypes: inputTypes.match(/\w+/g) ?? [],
        attributes: words.slice(4),
        gradient,
      };
    });
}

/** @returns {Promise<Row[]>} the operators that a model may use */
export async function publicOperators() {
  // Only passes and traces may make these.
  return (await allOperators()).filter(({ domain }) => !domain.startsWith('weft'));
}

/** @param {number[]} range */
function arity([least, most]) {
  if (most === Infinity) return `${least} or more`;
  return least === most ? least : `${least} to ${most}`;
}

/** @returns {Promise<string>} the page as it should be */
export async function renderPage() {
  /** @type {Map<string, string[]>} */
  const domains = new Map();
  for (const { domain, type, inputs, outputs, attributes, gradient } of await publicOperators()) {
    const cells = [type, arity(inputs), arity(outputs), attributes.join(', '), gradient];
    domains.set(domain, [...(domains.get(domain) ?? []), `| ${cells.join(' | ')} |\n`]);
  }
  const header = '| Operator | Inputs | Outputs | Attributes and defaults | Gradient |\n|---|---|---|---|---|\n';
  const tables = [...domains].map(([domain, rows]) => `\n## ${domain} (${rows.length})\n\n${header}${rows.join('')}`);
  return `${readFileSync(PAGE, 'utf8').split(MARK)[0]}${MARK}\n${tables.join('')}`;
}

await main(import.meta.url, async () => {
  writeFileSync(PAGE, await renderPage());
  const rows = await publicOperators();
  writeFileSync(SOURCE, await renderSource(rows));
  writeFileSync(INPUT_TYPES, renderInputTypes(rows));
});
