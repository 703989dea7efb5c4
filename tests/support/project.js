// A user's project, outside the checkout, with what `npm pack` ships installed in it.
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { root, run } from '../../scripts/process.mjs';

/** Makes the project's folder under `parent`, from whose node_modules it may also import. */
export function createProject(parent = tmpdir()) {
  const dir = mkdtempSync(join(parent, 'weftnn project '));
  const project = {
    dir,
    write(files) {
      for (const [name, content] of Object.entries(files)) {
        mkdirSync(dirname(join(dir, name)), { recursive: true });
        writeFileSync(join(dir, name), content);
      }
    },
    // The time limit only ends a process that would otherwise never exit.
    run: (command, args, options) =>
      run(command, args, { cwd: dir, stdio: ['ignore', 'pipe', 'pipe'], timeout: 300_000, ...options }),
    /** Returns the tarball's name. */
    async installTarball() {
      await project.run('npm', ['pack', root, '--ignore-scripts']);
      const tarball = readdirSync(dir).find((file) => file.endsWith('.tgz'));
      await project.run('npm', [
        'install',
        `./${tarball}`,
        '--offline',
        '--no-audit',
        '--no-fund',
        '--no-package-lock',
      ]);
      return tarball;
    },
    remove: () => rmSync(dir, { recursive: true, force: true }),
  };
  project.write({ 'package.json': '{ "private": true, "type": "module" }' });
  return project;
}
