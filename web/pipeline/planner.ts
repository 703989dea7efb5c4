// Calls planner.wasm, whose side is bindings/planner/calls.cpp.

import { WeftError, type WeftErrorCode, wrapError } from '../base/error.js';
import { decodeText } from '../base/text.js';
import type { Host } from '../engine/host.js';

interface Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  reserve(bytes: number): number;
  answer(): number;
  answer_bytes(): number;
}

interface Answer<T> {
  result: T;
  error?: { code: WeftErrorCode; message: string; node: string };
}

let host: Host;
let compiled: Promise<WebAssembly.Module> | undefined;

/** Each entry point names its host. */
export function planOn(entryHost: Host): void {
  host = entryHost;
}

async function instantiate(): Promise<Exports> {
  try {
    compiled ??= host.compile('planner');
    const module = await compiled;
    // Emscripten's imports only say that the memory has grown.
    const imports: Record<string, WebAssembly.ModuleImports> = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module))
      imports[from] = { ...imports[from], [name]: () => 0 };
    return (await WebAssembly.instantiate(module, imports)).exports as unknown as Exports;
  } catch (error) {
    compiled = undefined;
    throw wrapError('engine-failed', 'cannot start the planner (planner.wasm)', error);
  }
}

/** Each call has an instance of its own, because a WebAssembly memory never shrinks. */
export async function ask<T>(call: string, request: object, file: Uint8Array = new Uint8Array()): Promise<T> {
  const line = new TextEncoder().encode(`${JSON.stringify({ call, ...request })}\n`);
  const planner = await instantiate();
  const view = (address: number, length: number): Uint8Array => new Uint8Array(planner.memory.buffer, address, length);
  let answer: Answer<T>;
  try {
    planner._initialize();
    const address = planner.reserve(line.length + file.length);
    view(address, line.length).set(line);
    view(address + line.length, file.length).set(file);
    answer = JSON.parse(decodeText(view(planner.answer(), planner.answer_bytes())));
  } catch (error) {
    throw wrapError('engine-failed', 'the planner crashed', error);
  }
  if (answer.error) throw new WeftError(answer.error.code, answer.error.message, { node: answer.error.node });
  return answer.result;
}
