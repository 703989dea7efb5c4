import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PAGE, renderPage } from '../scripts/operator-docs.mjs';
import { root } from '../scripts/process.mjs';

const pages = readdirSync(join(root, 'docs'))
  .map((name) => `docs/${name}`)
  .filter((name) => name.endsWith('.md'));
const linksOf = (page) =>
  [...readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!https?:)([^)#\s]+)[^)\s]*\)/g)].map((match) => match[1]);

test('docs/operators.md is what scripts/operator-docs.mjs would write', async () => {
  expect(readFileSync(PAGE, 'utf8')).toBe(await renderPage());
});

test('the README links to every page', () => {
  expect(pages.filter((page) => !linksOf('README.md').includes(page))).toEqual([]);
});

test.each(['README.md', ...pages])('the links of %s lead to files', (page) => {
  expect(linksOf(page).filter((link) => !existsSync(join(root, dirname(page), link)))).toEqual([]);
});
