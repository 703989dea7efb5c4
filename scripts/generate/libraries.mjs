// Puts the code of the libraries that the package uses into dist/. So it installs nothing else, and a page or a worker
// without a bundler has no bare import to resolve. NOTICES.txt has their licences.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { root } from '../process.mjs';

// Each only exports from its library.
const MODULES = ['generate/libraries/jinja.js', 'generate/libraries/tokenizers.js', 'io/hosts/sha256.js'];

export async function bundleLibraries() {
  const { build } = await import('esbuild');
  const dist = join(root, 'dist');
  const common = { bundle: true, format: 'esm', target: 'es2022', legalComments: 'none', logLevel: 'error' };
  const entryPoints = MODULES.map((path) => join(dist, path));
  await build({ ...common, entryPoints, outbase: dist, outdir: dist, allowOverwrite: true, absWorkingDir: root });
  // XGrammar says that it is an ES module, but is a UMD script, which without a `location` takes itself for CommonJS.
  await build({
    ...common,
    stdin: { contents: readFileSync(createRequire(import.meta.url).resolve('@mlc-ai/web-xgrammar'), 'utf8') },
    banner: { js: 'const location = { href: import.meta.url };' },
    external: ['module', 'url'],
    minifyWhitespace: true,
    outfile: join(dist, 'engine', 'xgrammar.js'),
  });
}
