#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { WeftError } from '../base/error.js';
import { formatTable, printable } from '../model/profile/text.js';
import { chat } from './chat.js';
import { Arguments, type Command, helpOf, Interrupted, UsageError } from './command.js';
import { convert } from './convert/command.js';
import { finetune } from './finetune/command.js';
import { inspect } from './inspect.js';
import { partition } from './partition.js';
import { profile } from './profile.js';
import { run } from './run.js';
import { showProgress, toJson } from './terminal.js';

const COMMANDS: Readonly<Record<string, Command>> = { chat, inspect, run, convert, finetune, profile, partition };

function overview(): string {
  const rows = Object.entries(COMMANDS).map(([name, { operands, summary }]) => [
    `  ${name} ${operands.join(' ')}`,
    summary,
  ]);
  const more = "Run weftnn COMMAND --help for a command's options, and weftnn --version for the version.";
  return `Usage: weftnn COMMAND [options]\n\n${formatTable(rows, 'll')}\n\n${more}`;
}

async function respond([name, ...rest]: string[]): Promise<string | undefined> {
  if (name === '--version')
    return JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).version;
  if (['--help', '-h', 'help'].includes(name))
    return rest[0] && rest[0][0] !== '-' ? respond([rest[0], '--help']) : overview();
  if (!Object.hasOwn(COMMANDS, name)) {
    const problem = name === undefined ? 'no command was given' : `there is no command "${name}"`;
    throw new UsageError(`${problem}: expected one of ${Object.keys(COMMANDS).join(', ')}`);
  }
  const args = new Arguments(COMMANDS[name], rest);
  if (args.has('help')) return helpOf(name, COMMANDS[name]);
  const { data, text } = await COMMANDS[name].run(args);
  return args.has('json') ? toJson(data) : text;
}

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') console.error(`weftnn: cannot write the result: ${error.message}`);
  process.exit(error.code === 'EPIPE' ? 0 : 1);
});

const argv = process.argv.slice(2);
try {
  const text = await respond(argv);
  showProgress('');
  if (text !== undefined) process.stdout.write(`${text}\n`);
} catch (error) {
  showProgress('');
  const isUsage = error instanceof UsageError;
  const [kind, status] = isUsage
    ? ['usage', 2]
    : error instanceof Interrupted
      ? ['aborted', 130]
      : ['engine-failed', 1];
  const { message } = error as Error;
  if (argv.includes('--json')) {
    const { code, node } = error instanceof WeftError ? error : { code: kind, node: undefined };
    console.error(toJson({ error: { code, message, node } }));
  } else {
    console.error(`weftnn: ${printable(message)}`);
    if (isUsage) console.error(`See weftnn ${Object.hasOwn(COMMANDS, argv[0]) ? `${argv[0]} ` : ''}--help`);
  }
  process.exitCode = status;
}
