// Builds dist/ for `npm pack`, and for a project that installs this checkout or its Git URL.
// Such an install runs only the `prepare` hook. But npm warns of that hook when it installs a tarball, though it never
// runs it there. So `prepack` takes the hook out of package.json once the build is done, and `postpack` puts it back.
import { sep } from 'node:path';
import { build, main, root } from './process.mjs';

await main(import.meta.url, async () => {
  // npm also calls the hook after installing the checkout's own dependencies, when nobody has asked for a build.
  const isOwnInstall = !/^(pack|publish|run|run-script|link)$/.test(process.env.npm_command ?? 'run');
  if (isOwnInstall && (process.env.INIT_CWD + sep).startsWith(root + sep)) return 0;
  return build([]);
});
