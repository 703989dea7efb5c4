// npm's `prepare` hook: builds dist/ for `npm pack`, and for a project that installs this checkout or its Git URL.
import { sep } from 'node:path';
import { build, main, root } from './process.mjs';

await main(import.meta.url, async () => {
  // npm also calls the hook after installing the checkout's own dependencies, when nobody has asked for a build.
  const isOwnInstall = !/^(pack|publish|run|run-script|link)$/.test(process.env.npm_command ?? 'run');
  if (isOwnInstall && (process.env.INIT_CWD + sep).startsWith(root + sep)) return 0;
  return build([]);
});
