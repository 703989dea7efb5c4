// What every command shares: its options, their parsing, and its help.
import { parseArgs } from 'node:util';
import { formatTable } from '../model/profile/text.js';

/** A mistake on the command line, as opposed to a failure of the work. */
export class UsageError extends Error {}

/** The user stopped the work. */
export class Interrupted extends Error {}

export interface Option {
  /** What stands for its value in the help. A switch has none. */
  value?: string;
  help: string;
}

export interface Command {
  summary: string;
  /** One in square brackets may be left out. */
  operands: readonly string[];
  options: Readonly<Record<string, Option>>;
  /** Returns what to print: `data` with --json, and otherwise `text`, unless that has been printed as it came. */
  run(args: Arguments): Promise<{ data: unknown; text?: string }>;
}

const COMMON: Command['options'] = {
  json: { help: 'print the result as JSON' },
  help: { help: 'print this help' },
};

export function parseCount(text: string, what: string, least = 0): number {
  if (!/^\s*\d{1,15}\s*$/.test(text) || Number(text) < least) {
    throw new UsageError(`${what} is "${text}": expected a whole number of ${least} or more`);
  }
  return Number(text);
}

export class Arguments {
  readonly operands: string[];
  readonly #values: Record<string, (string | boolean)[] | undefined>;

  constructor(command: Command, args: string[]) {
    const options = Object.entries({ ...command.options, ...COMMON }).map(([name, { value }]) => [
      name,
      { type: value ? 'string' : 'boolean', multiple: true, ...(name === 'help' && { short: 'h' }) },
    ]);
    try {
      const { values, positionals } = parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
      this.#values = values as Record<string, string[]>;
      this.operands = positionals;
    } catch (error) {
      throw new UsageError((error as Error).message.split(/\.\s/)[0]);
    }
    const least = command.operands.filter((name) => !name.startsWith('[')).length;
    if (!this.has('help') && (this.operands.length < least || this.operands.length > command.operands.length)) {
      throw new UsageError(
        `expected ${command.operands.join(' and ')}, but got ${this.operands.join(' ') || 'nothing'}`,
      );
    }
  }

  has(name: string): boolean {
    return this.#values[name] !== undefined;
  }

  all(name: string): string[] {
    return (this.#values[name] ?? []) as string[];
  }

  text(name: string): string | undefined {
    return this.all(name).at(-1);
  }

  count(name: string, least = 0): number | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : parseCount(text, `--${name}`, least);
  }

  number(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined || (text.trim() !== '' && Number.isFinite(Number(text))))
      return text === undefined ? text : Number(text);
    throw new UsageError(`--${name} is "${text}": expected a number`);
  }

  choice<T extends string>(name: string, choices: readonly T[]): T | undefined {
    const text = this.text(name) as T | undefined;
    if (text === undefined || choices.includes(text)) return text;
    throw new UsageError(`--${name} is "${text}": expected one of ${choices.join(', ')}`);
  }

  /** The values of an option of the form NAME=VALUE, which may be repeated. */
  pairs(name: string): [string, string][] {
    return this.all(name).map((text) => {
      const at = text.lastIndexOf('=');
      if (at < 1) throw new UsageError(`--${name} is "${text}": expected a name, "=" and a value`);
      return [text.slice(0, at), text.slice(at + 1)];
    });
  }

  sizes(name: string): [string, number][] {
    return this.pairs(name).map(([key, size]) => [key, parseCount(size, `--${name} ${key}`)]);
  }
}

export function helpOf(name: string, { summary, operands, options }: Command): string {
  const rows = Object.entries({ ...options, ...COMMON }).map(([key, { value = '', help }]) => [
    `  --${key} ${value}`,
    help,
  ]);
  return `Usage: weftnn ${name} ${operands.join(' ')} [options]\n\n${summary}.\n\n${formatTable(rows, 'll')}`;
}
