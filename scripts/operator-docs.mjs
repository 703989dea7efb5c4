// Rewrites the tables of docs/operators.md from the built engine's registry: node scripts/operator-docs.mjs
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { main, root } from './process.mjs';

export const PAGE = join(root, 'docs', 'operators.md');

const MARK = '<!-- The rest is generated from the registry by scripts/operator-docs.mjs. -->';
const VARIADIC = '65535';

/**
 * @param {string} least
 * @param {string} most
 */
function arity(least, most) {
  if (most === VARIADIC) return `${least} or more`;
  return least === most ? least : `${least} to ${most}`;
}

/** @returns {Promise<string>} the page as it should be */
export async function renderPage() {
  const [{ nodeHost }, { getEngine }] = await Promise.all([
    import('../dist/hosts/node.js'),
    import('../dist/runtime/engines.js'),
  ]);
  const listing = (await getEngine(nodeHost)).call((native) => native.listOperators());
  /** @type {Map<string, string[]>} */
  const domains = new Map();
  for (const line of listing.trim().split('\n')) {
    const [name, leastIn, mostIn, leastOut, mostOut, ...attributes] = line.trim().split(/ +/);
    const dot = name.lastIndexOf('.');
    const domain = dot < 0 ? 'ai.onnx' : name.slice(0, dot);
    // Only the passes may make these.
    if (domain === 'weft') continue;
    const cells = [name.slice(dot + 1), arity(leastIn, mostIn), arity(leastOut, mostOut), attributes.join(', ')];
    domains.set(domain, [...(domains.get(domain) ?? []), `| ${cells.join(' | ')} |\n`]);
  }
  const header = '| Operator | Inputs | Outputs | Attributes and defaults |\n|---|---|---|---|\n';
  const tables = [...domains].map(([domain, rows]) => `\n## ${domain} (${rows.length})\n\n${header}${rows.join('')}`);
  return `${readFileSync(PAGE, 'utf8').split(MARK)[0]}${MARK}\n${tables.join('')}`;
}

await main(import.meta.url, async () => writeFileSync(PAGE, await renderPage()));
