// Gives each contestant a process of Node or Bun: onnxruntime-web fixes its thread count per process, and peak memory
// is a process's too.
import { fork } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { run } from '../../scripts/process.mjs';
import { pack } from '../../tests/hosts/wire.js';
import { entriesOf } from './builds.js';
import { ask } from './calls.js';
import { mapValues } from './contestant.js';

/**
 * @param {string} name
 * @param {string} program
 * @returns {Promise<import('./hosts.js').Host>}
 */
export async function openProcessHost(name, program) {
  const version = await run(program, ['--version'], { stdio: 'pipe' });
  return {
    title: `${name} ${version.trim().replace(/^v/, '')}`,
    hasProcesses: true,
    locate: (path) => path,
    locateBuild: async (checkout) => mapValues(entriesOf(checkout, 'node'), (path) => pathToFileURL(path).href),
    close: async () => {},

    async start() {
      // Messages are text, because only the same V8 is sure to read V8's own serialisation.
      const child = fork(new URL('./child.js', import.meta.url), { execPath: program, execArgv: [] });
      const exited = new Promise((resolve) =>
        child.once('exit', (status, signal) => resolve(pack({ error: `exited (${signal ?? status})` }))),
      );
      function send(request) {
        const answered = new Promise((resolve) => child.once('message', resolve));
        child.send(request, () => {});
        return Promise.race([answered, exited]);
      }
      return {
        process: child,
        call: (name, argument) => ask(send, name, argument),
        settle: () => ask(send, 'settle'),
        peakBytes: () => ask(send, 'peakBytes'),
        async close() {
          child.kill('SIGKILL');
          await exited;
        },
      };
    },
  };
}
