// Has the worker load a model or a generator.

import { link } from '../base/link.js';
import { checkSignal, externalFiles } from '../base/options.js';
import { abortable } from '../base/queue.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import { BINARIES } from '../engine/engines.js';
import { configuredWorkerUrl, gpuLocation, type Host, wasmLocation } from '../engine/host.js';
import { accessOf } from '../io/files/headers.js';
import { plainSource } from '../io/files/locate.js';
import { Graph } from '../model/graph/graph.js';
import type { Connection } from './connection.js';
import { copyAdapter, copyOptions, copySource } from './copies.js';
import type { LoadRequest, SentSource } from './protocol.js';

async function loadRequest(host: Host, source: ModelSource, options: LoadOptions): Promise<LoadRequest> {
  const { signal: _signal, externalData: _externalData, headers: _headers, adapter, ...others } = options;
  // Only this thread knows where a Response came from.
  const access = accessOf(host, source, options);
  const sent = await copySource(host, source, options);
  const externalData = new Map<string, SentSource>();
  for (const [location, file] of externalFiles(options))
    externalData.set(location, await copySource(host, file, options));
  const wasmUrls = [...BINARIES, 'webgpu' as const].map((binary) => [
    `${binary}.wasm`,
    host.resolveUrl(wasmLocation(binary)),
  ]);
  return {
    source: sent,
    externalData,
    adapter: adapter === undefined ? undefined : await copyAdapter(host, adapter, options),
    options: { ...copyOptions(others), access },
    wantsProgress: options.onProgress !== undefined,
    wasmUrls: { ...Object.fromEntries(wasmUrls), 'gpu.js': host.resolveUrl(gpuLocation()) },
    workerUrl: configuredWorkerUrl(host),
  };
}

export interface RemoteLoad<Description, Loaded> {
  /** The worker's method, which takes a LoadRequest. */
  method: string;
  /** Gives a connection with a user for what is loaded. */
  connect(): Connection;
  wrap(connection: Connection, id: number, description: Description): Loaded;
}

export async function loadRemotely<Description, Loaded extends { dispose(): Promise<void> }>(
  host: Host,
  { method, connect, wrap }: RemoteLoad<Description, Loaded>,
  given: ModelSource | Graph,
  givenOptions: LoadOptions,
): Promise<Loaded> {
  const [source, options] = plainSource(host, given, givenOptions);
  checkSignal(options.signal);
  const connection = connect();
  const { stop, onEvent, unlink } = link(options.signal, options.onProgress);
  const loading = (async () => {
    try {
      const request = await loadRequest(host, source instanceof Graph ? await source.save() : source, options);
      stop.throwIfAborted();
      const { id, result } = connection.call<Description>(method, [request], { abortable: true, onEvent });
      stop.addEventListener('abort', () => connection.abort(id));
      return wrap(connection, id, await result);
    } catch (error) {
      await connection.release();
      throw error;
    }
  })();
  try {
    return await abortable(loading, stop);
  } catch (error) {
    // The worker may have heard too late.
    loading.then((loaded) => loaded.dispose()).catch(() => {});
    throw error;
  } finally {
    unlink();
  }
}
