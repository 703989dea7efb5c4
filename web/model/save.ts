import { classOf, describe, invalid, WeftError, wrapError } from '../base/error.js';
import { checkChoice, checkRecord } from '../base/options.js';
import type { Format, SaveOptions } from '../base/types.js';
import { Callback } from '../engine/callback.js';
import type { Engine } from '../engine/engine.js';
import type { Host } from '../engine/host.js';
import type { Handle } from '../engine/native.js';
import type { Sink } from '../io/files/file.js';
import { narrow } from './narrowing.js';

const FORMATS: readonly Format[] = ['weft', 'onnx', 'json', 'dot'];

/** The format that a path's extension names, if any. */
export function formatOfPath(path: string): Format | undefined {
  return FORMATS.find((format) => path.toLowerCase().endsWith(`.${format}`));
}

function write(engine: Engine, model: Handle, format: Format, sink: Sink): void {
  const writing = new Callback((address: number, length: number) => sink(engine.bytes(address, length)));
  try {
    engine.call((native) => native.saveModel(model, format, writing.call));
  } catch (error) {
    throw writing.failure ? wrapError('io', 'cannot write the model', writing.failure.reason) : error;
  }
}

function join(pieces: readonly Uint8Array[]): Uint8Array {
  const size = pieces.reduce((sum, piece) => sum + piece.length, 0);
  let bytes: Uint8Array;
  try {
    bytes = new Uint8Array(size);
  } catch (cause) {
    throw new WeftError('out-of-memory', `cannot allocate ${size} bytes for the file: save it with "to"`, { cause });
  }
  let offset = 0;
  for (const piece of pieces) {
    bytes.set(piece, offset);
    offset += piece.length;
  }
  return bytes;
}

/** Writes the pieces, letting go of each, and closes the stream. */
export async function send(pieces: Uint8Array[], stream: WritableStream<Uint8Array>): Promise<void> {
  try {
    const writer = stream.getWriter();
    for (pieces.reverse(); pieces.length > 0; ) await writer.write(pieces.pop() as Uint8Array);
    await writer.close();
  } catch (error) {
    throw wrapError('io', 'cannot write to the stream', error);
  }
}

/** Writes a model that the engine holds, and releases its handle. It is read before this returns. */
export async function saveModel(
  host: Host,
  engine: Engine,
  model: Handle,
  options: SaveOptions,
): Promise<Uint8Array | undefined> {
  const pieces: Uint8Array[] = [];
  try {
    const { to } = checkRecord(options, 'options');
    const path = typeof to === 'string' || classOf(to) === 'URL' ? String(to) : undefined;
    if (path === undefined && to !== undefined && typeof (to as WritableStream | null)?.getWriter !== 'function') {
      throw invalid(`to is ${describe(to)}: expected a path or a WritableStream`);
    }
    const { format = formatOfPath(path ?? '') ?? 'weft' } = options;
    checkChoice(format, 'format', FORMATS);
    const narrowed = narrow(engine, model, options, format === 'onnx');
    if (narrowed) options.onNarrowed?.(narrowed);
    if (path !== undefined) {
      if (!host.writeLocal) throw new WeftError('unsupported', 'only Node can save to a path: give a WritableStream');
      host.writeLocal(path, (sink) => write(engine, model, format, sink));
      return undefined;
    }
    // The engine cannot wait for a stream, so its pieces are kept until they are sent.
    write(engine, model, format, (bytes) => pieces.push(bytes.slice()));
  } finally {
    engine.release(model);
  }
  if (options.to === undefined) return join(pieces);
  await send(pieces, options.to as WritableStream<Uint8Array>);
  return undefined;
}
