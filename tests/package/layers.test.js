// The linter's rules for imports, tried on a tree that breaks each of them.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { npmTool } from '../../scripts/format.mjs';
import { root } from '../../scripts/process.mjs';

const architecture = readFileSync(join(root, 'docs', 'architecture.md'), 'utf8');
const LAYERS = [...architecture.matchAll(/^\| `web\/(\w+)` \|/gm)].map(([, name]) => name);

/** The names of the files in which the rule finds an error. */
function refusedBy(rule, files) {
  const dir = mkdtempSync(join(tmpdir(), 'weftnn-layers-'));
  try {
    cpSync(join(root, 'biome.json'), join(dir, 'biome.json'));
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      writeFileSync(join(dir, path), text);
    }
    const args = ['lint', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
    const { stdout } = spawnSync(npmTool('biome'), args, { cwd: dir, encoding: 'utf8' });
    const errors = stdout.matchAll(new RegExp(`^::error title=lint/${rule},file=([^,]*)`, 'gm'));
    return [...errors].map(([, file]) => basename(file, '.ts')).sort();
  } finally {
    rmSync(dir, { recursive: true });
  }
}

test('every folder of web/ has a row in the table of layers', () => {
  const names = readdirSync(join(root, 'web')).filter((name) => name !== 'tsconfig.json');
  expect(names.sort()).toEqual(LAYERS.toSorted());
});

test('a folder may import a type only from its own row and those above', () => {
  const files = {};
  const forbidden = [];
  for (const [row, from] of LAYERS.entries()) {
    for (const [otherRow, to] of LAYERS.entries()) {
      files[`web/${from}/inner/${from}-${to}.ts`] = `import type { T } from '../../${to}/types.js';`;
      if (otherRow > row) forbidden.push(`${from}-${to}`);
    }
  }
  expect(refusedBy('style/noRestrictedImports', files)).toEqual(forbidden.sort());
});

test('an example may import only the package and files of its own', () => {
  const files = {
    'examples/own.ts': "import { load } from 'weftnn'; import { embed } from './embedding.mjs';",
    'examples/script.ts': "import { main } from '../scripts/process.mjs';",
    'examples/test.ts': "await import('../tests/models/catalog.js');",
  };
  expect(refusedBy('style/noRestrictedImports', files)).toEqual(['script', 'test']);
});

test('a ring of type imports is refused', () => {
  const files = {
    'web/base/a.ts': "import type { B } from './b.js'; export type A = B[];",
    'web/base/b.ts': "import type { A } from './a.js'; export type B = { a: A };",
  };
  expect(refusedBy('suspicious/noImportCycles', files)).toEqual(['a', 'b']);
});
