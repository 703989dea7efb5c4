// Checks on what callers pass, so that a mistake is named here and not met deep in the engine.
import { classOf, describe, invalid } from './error.js';

export function checkRecord<T>(value: T, name: string): T {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || classOf(value) !== 'Object') {
    throw invalid(`${name} is ${describe(value)}: expected a plain object`);
  }
  return value;
}

export function checkInteger(value: unknown, name: string, least: number): number {
  if (!Number.isSafeInteger(value) || (value as number) < least) {
    throw invalid(`${name} is ${describe(value)}: expected a whole number of ${least} or more`);
  }
  return value as number;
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

/** Throws the signal's reason if it has aborted. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined || signal === null) return;
  if (typeof signal.throwIfAborted !== 'function')
    throw invalid(`signal is ${describe(signal)}: expected an AbortSignal`);
  signal.throwIfAborted();
}
