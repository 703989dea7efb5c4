// Inputs from files, and results to them.

import { mkdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { invalid, WeftError, wrapError } from '../base/error.js';
import type { Value } from '../base/tensor.js';
import { asUtf8, decodeText } from '../base/text.js';
import type { Results, ValueInfo } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { popValue } from '../engine/values.js';
import { writeLocalFile } from '../io/hosts/node-write.js';
import { UsageError } from './command.js';
import { castToFit, isTensor, plainValue, widen } from './elements.js';
import { isNpy, npyHolds, readNpy, writeNpy } from './npy.js';
import { toJson } from './terminal.js';

export function parseFeeds(
  engine: Engine,
  file: Buffer,
  inputs: readonly ValueInfo[],
  input?: ValueInfo,
): [string, Value][] {
  if (file.length === 0) throw invalid('the file is empty');
  if (file.toString('latin1', 0, 4) === 'PK\x03\x04')
    throw invalid('it is a zip archive, such as .npz: unpack its .npy files');
  if (isNpy(file)) {
    if (!input) throw invalid('a .npy file does not say which input it is for: give it as --input NAME=FILE');
    return [[input.name, castToFit(engine, readNpy(file), input.dtype)]];
  }
  const json = asUtf8(file, 'invalid-input');
  const values = engine.enter((native) =>
    engine
      .check(native.readFeeds(json, input?.name ?? '', inputs))
      .map((name): [string, Value] => [name, popValue(engine)]),
  );
  return values.map(([name, value]) => {
    const { dtype } = inputs.find((candidate) => candidate.name === name) as ValueInfo;
    return [name, isTensor(value) ? castToFit(engine, value, dtype) : value];
  });
}

/** Reads the value of `input`, or without one a JSON object of values by name. The path "-" is standard input. */
export function readFeeds(
  engine: Engine,
  path: string,
  inputs: readonly ValueInfo[],
  input?: ValueInfo,
): [string, Value][] {
  let file: Buffer;
  try {
    if (path !== '-' && statSync(path).isCharacterDevice()) throw new Error('it is not a file');
    file = readFileSync(path === '-' ? 0 : path);
  } catch (error) {
    throw wrapError('io', `cannot read ${path}`, error);
  }
  try {
    return parseFeeds(engine, file, inputs, input);
  } catch (cause) {
    throw new WeftError('invalid-input', `${path}: ${(cause as Error).message}`, { cause });
  }
}

export function plainResults(engine: Engine, results: Results<Value>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(results).map(([name, value]) => [name, plainValue(engine, value)]));
}

export function readText(path: string): string {
  try {
    return decodeText(readFileSync(path), { fatal: true });
  } catch (error) {
    throw wrapError('io', `cannot read ${path} as UTF-8 or UTF-16 text`, error);
  }
}

export function readJson(path: string): unknown {
  try {
    return JSON.parse(decodeText(readFileSync(path)));
  } catch (error) {
    throw wrapError('io', `cannot read ${path}`, error);
  }
}

export function writeJson(path: string, data: unknown): void {
  writeLocalFile(path, (sink) => sink(Buffer.from(`${toJson(data)}\n`)));
}

function writeValue(engine: Engine, path: string, value: Value): void {
  if (!isTensor(value)) throw new UsageError(`${path}: a .npy file can only hold a tensor, so use .json`);
  const pieces = writeNpy(npyHolds(value.dtype) ? value : widen(engine, value));
  writeLocalFile(path, (sink) => pieces.forEach(sink));
}

/** To a .json file, a .npy file, or a folder with a file for each. Returns the paths. */
export function writeResults(engine: Engine, path: string, results: Results<Value>): string[] {
  const entries = Object.entries(results);
  const isFile = /\.(json|npy)$/i.test(path);
  try {
    mkdirSync(isFile ? dirname(path) : path, { recursive: true });
  } catch (error) {
    throw wrapError('io', `cannot write ${path}`, error);
  }
  if (/\.json$/i.test(path)) {
    writeJson(path, plainResults(engine, results));
    return [path];
  }
  if (isFile) {
    if (entries.length !== 1) {
      throw new UsageError(
        `a .npy file holds one result, and there are ${entries.length}: give a folder, or --output NAME`,
      );
    }
    writeValue(engine, path, entries[0][1]);
    return [path];
  }
  // A name comes from the model, so it may not choose the folder, or collide where case does not count.
  const taken = new Set<string>();
  return entries.map(([name, value]) => {
    const stem = name.replace(/^\.|[^\w.-]/g, '_').slice(0, 100);
    let unique = stem;
    for (let n = 2; taken.has(unique.toLowerCase()); n++) unique = `${stem}-${n}`;
    taken.add(unique.toLowerCase());
    const file = join(path, `${unique}.${isTensor(value) ? 'npy' : 'json'}`);
    if (isTensor(value)) writeValue(engine, file, value);
    else writeJson(file, plainValue(engine, value));
    return file;
  });
}
