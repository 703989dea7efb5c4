// Node takes half a millisecond to import each module, and `weftnn` has over 70. So each of its entry points, as tsc
// wrote it, is replaced by a bundle. The bundles share their chunks, and so their engines and classes.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../process.mjs';

/** @returns {string[]} the files that package.json exports to Node alone */
function nodeEntries() {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  return [...new Set(Object.values(exports).flatMap(({ node }) => (node ? [join(root, node.default)] : [])))];
}

/** @type {import('esbuild').Plugin} Emscripten's scripts start the pool's threads from their own files. */
const keepEngineScripts = {
  name: 'keep-engine-scripts',
  setup(build) {
    build.onResolve({ filter: /^\.\/(node|relaxed-threads)\.js$/ }, ({ kind, path }) =>
      kind === 'dynamic-import' ? { path, external: true } : undefined,
    );
  },
};

/**
 * esbuild renames a class that mentions itself, which shows in stacks and logs. Its remedy, `keepNames`, would add a
 * call to the making of every closure.
 * @param {string} text
 */
function restoreClassNames(text) {
  let restored = text;
  for (const [, name] of text.matchAll(/= class _(\w+)/g))
    restored = restored.replace(new RegExp(`\\b_${name}\\b`, 'g'), name);
  return restored;
}

export async function bundleNodeEntries() {
  const { build } = await import('esbuild');
  const dist = join(root, 'dist');
  const { outputFiles } = await build({
    // As further entries, these scripts go into chunks, and so stay beside the files that they name.
    entryPoints: [
      ...nodeEntries(),
      ...['planner', 'grammar-location'].map((name) => ({
        in: join(dist, 'engine', `${name}.js`),
        out: `engine/shared-${name}`,
      })),
    ],
    outbase: dist,
    outdir: dist,
    // From this folder, the relative URLs of the binaries and the worker's script still hold.
    chunkNames: 'engine/shared-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'es2022',
    plugins: [keepEngineScripts],
    absWorkingDir: dist,
    allowOverwrite: true,
    write: false,
  });
  const chunks = join(dist, 'engine');
  for (const name of readdirSync(chunks)) if (name.startsWith('shared-')) rmSync(join(chunks, name));
  for (const { path, text } of outputFiles) writeFileSync(path, restoreClassNames(text));
}
