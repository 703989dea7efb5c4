// What a browser is served: the benchmark's scripts, the peers, builds of weftnn and models.
import { readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import { cachePath } from '../../scripts/setup/cache.mjs';
import { serve } from '../../tests/support/browser.js';
import { entriesOf } from './builds.js';

/** The peers ship as one file each, and an app would bundle weftnn too. */
async function bundle(entry) {
  const options = { entryPoints: [entry], bundle: true, minify: true, format: 'esm', write: false };
  return (await build(options)).outputFiles[0].text;
}

/** @param {object} ownRoutes as `serve` takes them */
export function createSite(ownRoutes) {
  const routes = { ...ownRoutes };
  let builds = 0;
  return {
    /** @param {boolean} isolated */
    serve: (isolated) => serve({ folders: ['dist', 'bench', 'node_modules', 'tests/hosts'], routes, isolated }),

    /** @param {string} file in the cache @param {string} [path] where to serve it */
    locate(file, path = `/${relative(cachePath(), file)}`) {
      routes[path] = { file };
      // Runtimes look for external data beside the model.
      routes[`${path}.data`] = { file: `${file}.data` };
      return path;
    },

    /** @param {string} checkout */
    async locateBuild(checkout) {
      const { main, ops } = entriesOf(checkout, 'default');
      const dist = `/builds/${builds++}`;
      for (const file of readdirSync(join(checkout, 'dist'), { recursive: true }))
        routes[`${dist}/${file}`] = { file: join(checkout, 'dist', file) };
      // In this folder, a bundle finds the engine's files where the modules would.
      const engine = `${dist}/engine`;
      const urls = { main: `${engine}/main.bundle.js`, ops: `${engine}/ops.bundle.js`, engine };
      routes[urls.main] = await bundle(main);
      routes[urls.ops] = await bundle(ops);
      return urls;
    },
  };
}
