// Checks on what callers pass, so that a mistake is named here and not met deep in the engine.
import { classOf, describe, invalid } from './error.js';
import type { LoadOptions, ModelSource } from './types.js';

export function checkRecord<T>(value: T, name: string): T {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || classOf(value) !== 'Object') {
    throw invalid(`${name} is ${describe(value)}: expected a plain object`);
  }
  return value;
}

/** Refuses a misspelt option, which would otherwise leave its default in force with nobody noticing. */
export function checkKeys<T extends object>(options: T, owner: string, known: readonly string[]): T {
  const unknown = Object.keys(checkRecord(options, 'options')).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`${owner} has no option ${describe(unknown)}: expected ${known.join(', ')}`);
  return options;
}

export function checkInteger(value: unknown, name: string, least: number): number {
  if (!Number.isSafeInteger(value) || (value as number) < least) {
    throw invalid(`${name} is ${describe(value)}: expected a whole number of ${least} or more`);
  }
  return value as number;
}

export function checkName(value: unknown, name: string): string {
  if (typeof value !== 'string') throw invalid(`${name} is ${describe(value)}: expected a string`);
  return value;
}

/** A copy, in which holes are undefined, so that later checks meet them. */
export function checkList<T>(value: readonly T[], name: string): T[] {
  if (!Array.isArray(value)) throw invalid(`${name} is ${describe(value)}: expected an array`);
  return [...value];
}

/** Returns the index of the choice. */
export function checkChoice(value: unknown, name: string, choices: readonly string[]): number {
  const index = choices.indexOf(value as string);
  if (index < 0) throw invalid(`${name} is ${describe(value)}: expected one of ${choices.join(', ')}`);
  return index;
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw invalid(`${name} is ${describe(value)}: expected a function`);
}

export function checkNames(value: unknown, name: string): readonly string[] {
  if (!Array.isArray(value) || value.some((item) => typeof item !== 'string')) {
    throw invalid(`${name} is ${describe(value)}: expected an array of names`);
  }
  return value;
}

export function checkFlag(value: unknown, name: string): boolean {
  if (typeof value !== 'boolean') throw invalid(`${name} is ${describe(value)}: expected true or false`);
  return value;
}

/** The option `dims`, as the engine takes it. */
export function checkDims(dims: Readonly<Record<string, number>>): { name: string; size: number }[] {
  return Object.entries(checkRecord(dims, 'dims')).map(([name, size]) => ({
    name,
    size: checkInteger(size, `dims.${name}`, 0),
  }));
}

/** Throws the signal's reason if it has aborted. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined || signal === null) return;
  if (typeof signal.throwIfAborted !== 'function')
    throw invalid(`signal is ${describe(signal)}: expected an AbortSignal`);
  signal.throwIfAborted();
}

/** The option `externalData`, as pairs of a location and a source. */
export function externalFiles({ externalData = {} }: LoadOptions): [string, ModelSource][] {
  return classOf(externalData) === 'Map'
    ? [...(externalData as Map<string, ModelSource>)]
    : Object.entries(checkRecord(externalData, 'externalData'));
}
