// Running other programs, and reporting failure without a stack trace.
import { spawn } from 'node:child_process';
import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The checkout. */
export const root = fileURLToPath(new URL('..', import.meta.url)).replace(/[\\/]$/, '');

/**
 * Says what set-up is doing. It goes to stderr, which keeps stdout for results.
 * @param {string} message
 */
export function say(message) {
  process.stderr.write(`weftnn: ${message}\n`);
}

/**
 * Finds a program without starting a shell.
 * @param {string} name
 * @param {string} [path]
 * @returns {string | undefined}
 */
export function which(name, path = process.env.PATH ?? '') {
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((dir) => join(dir, name))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * Runs a program to its end. `output` holds whichever of stdout and stderr are piped.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} [options]
 * @returns {Promise<{ status: number, output: string }>}
 */
export function attempt(command, args, options = {}) {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { cwd: root, stdio: 'inherit', ...options });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text) => {
        output += text;
      });
    }
    child.on('error', (cause) => reject(new Error(`cannot start ${command}: ${cause.message}`, { cause })));
    child.on('close', (status) => resolve({ status: status ?? 1, output }));
  });
}

/**
 * Runs a program, and throws if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} [options]
 * @returns {Promise<string>} whatever output was piped
 */
export async function run(command, args, options = {}) {
  const { status, output } = await attempt(command, args, options);
  if (status !== 0)
    throw new Error(`${basename(command)} ${args.join(' ')} failed with status ${status}\n${output}`.trim());
  return output;
}

/**
 * Runs scripts/build.mjs, with its output on stderr, which keeps stdout for whatever the build is for.
 * @param {string[]} args
 * @returns {Promise<number>} its exit status
 */
export async function build(args) {
  return (await attempt(process.execPath, [join(root, 'scripts', 'build.mjs'), ...args], { stdio: ['ignore', 2, 2] }))
    .status;
}

/**
 * Calls `body` if the module is the program that Node was started with. Its result is the exit status.
 * @param {string} moduleUrl
 * @param {(args: string[]) => Promise<number | undefined | void>} body
 */
export async function main(moduleUrl, body) {
  if (!process.argv[1] || realpathSync(process.argv[1]) !== fileURLToPath(moduleUrl)) return;
  try {
    process.exitCode = (await body(process.argv.slice(2))) ?? 0;
  } catch (error) {
    say(error instanceof Error ? error.message : String(error));
    process.exitCode = 1;
  }
}
