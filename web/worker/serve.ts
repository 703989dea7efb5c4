// The worker's side: holds models and streams, and answers calls on them.

import { buffersOf } from '../base/feeds.js';
import type { Feeds, LoadOptions, ModelSource, PlanOptions, SaveOptions, StreamOptions } from '../base/types.js';
import { memoryHere } from '../engine/engines.js';
import { configure, type Host } from '../engine/host.js';
import type { StageRequest } from '../engine/records.js';
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS } from '../io/files/adapter-files.js';
import { fileOfChunks } from '../io/files/file.js';
import { sourceOfFile } from '../io/files/source.js';
import { siblingsOf } from '../io/files/urls.js';
import type { StreamBackend } from '../model/backend.js';
import { loadHere } from '../model/load.js';
import type { LocalModel } from '../model/local.js';
import type { Runner, RunSettings } from '../model/runner.js';
import { guardSlice } from './interrupt.js';
import {
  type Abort,
  type Call,
  failureOf,
  type LoadRequest,
  type Post,
  type Reply,
  type RunLink,
  type SaveEvent,
  type SentSource,
} from './protocol.js';
import { Relay, type Wiring } from './relay.js';

export interface Context<Target = LocalModel> {
  host: Host;
  id: number;
  target: Target;
  controller?: AbortController;
  emit(event: unknown): void;
}

interface Held {
  dispose(): Promise<void>;
}

/** Models, streams and generators, by the id of the call that made each. */
export const objects = new Map<number | undefined, { object: Held; model?: Held }>();

/** A worker holds at most one stage of a pipeline. */
let relay: Relay | undefined;

function received(source: SentSource): ModelSource {
  if (typeof source === 'string' || !('chunks' in source)) return source;
  return sourceOfFile({ ...fileOfChunks(source.chunks), siblings: siblingsOf(source.url ?? '') });
}

/** Says where the engine's files are, and returns the source and the options to load with. */
export function receiveLoad({ controller, emit }: Context<unknown>, request: LoadRequest): [ModelSource, LoadOptions] {
  const { wasmUrls, workerUrl, adapter } = request;
  configure({ wasmUrl: (file) => wasmUrls[file as keyof typeof wasmUrls], workerUrl });
  const options = {
    ...request.options,
    externalData: new Map([...request.externalData].map(([location, source]) => [location, received(source)])),
    adapter: adapter && {
      [ADAPTER_CONFIG]: received(adapter[ADAPTER_CONFIG]),
      [ADAPTER_WEIGHTS]: received(adapter[ADAPTER_WEIGHTS]),
    },
    signal: controller?.signal,
    onProgress: request.wantsProgress ? emit : undefined,
  };
  return [received(request.source), options];
}

const METHODS = {
  async load(context: Context, request: LoadRequest) {
    const { host, id } = context;
    const model = await loadHere(host, ...receiveLoad(context, request));
    objects.set(id, { object: model });
    return model.description;
  },

  memory: (_: Context, resetPeak: boolean) => memoryHere(resetPeak),

  abortFlag: ({ target }: Context<Runner>) => target.session.engine.abortFlag,

  run({ target, controller, emit }: Context<Runner>, feeds: Feeds, given: RunSettings, { watched, cell }: RunLink) {
    const settings: RunSettings = { ...given, listener: watched ? (...call) => emit(call) : undefined };
    if (controller) {
      const { abortFlag } = target.session.engine;
      settings.signal = controller.signal;
      settings.guard = (slice) => (cell ? guardSlice(cell, abortFlag, slice, () => controller.abort()) : slice());
    }
    return target.run(feeds, settings);
  },

  settledBytes: ({ target }: Context) => target.settledBytes(),

  plan: ({ target }: Context, options: PlanOptions) => target.plan(options),

  async stream({ id, target }: Context, options: StreamOptions) {
    objects.set(id, { object: await target.stream(options), model: target });
  },

  reset: ({ target }: Context<StreamBackend>) => target.reset(),

  state: ({ target }: Context<StreamBackend>) => target.state(),

  truncate: ({ target }: Context<StreamBackend>, length: number) => target.truncate(length),

  async fork({ id, target }: Context<StreamBackend>) {
    const model = [...objects.values()].find(({ object }) => object === target)?.model;
    objects.set(id, { object: await target.fork(), model });
  },

  save({ target, emit }: Context, options: SaveOptions, inPieces: boolean) {
    const tell: (event: SaveEvent) => void = emit;
    return target.save({
      ...options,
      to: inPieces ? new WritableStream({ write: (piece) => tell({ piece }) }) : options.to,
      onProgress: (progress) => tell({ progress }),
      onNarrowed: (narrowed) => tell({ narrowed }),
    });
  },

  costUnits: ({ target }: Context) => target.costUnits(),

  async stage({ id, target }: Context, request: StageRequest) {
    const stage = await target.stage(request);
    objects.set(id, { object: stage });
    return stage.description;
  },

  wire({ target }: Context, wiring: Wiring) {
    // Planning loads the weights of a stage that left them on disk, so that no item waits for that.
    target.request(wiring.reads, {});
    relay = new Relay(wiring);
  },

  step({ target, controller }: Context, item: number, feeds: Feeds | undefined, threads: number) {
    return relay?.step(item, feeds, (values) => target.run(values, { threads, signal: controller?.signal }));
  },

  async dispose({ target }: Context<Held>) {
    await target.dispose();
    for (const [id, { object, model }] of objects) if (object === target || model === target) objects.delete(id);
  },
};

export type Method = keyof typeof METHODS;

export type Handlers = Record<string, (context: never, ...args: never[]) => unknown>;

/** Returns the listener for the worker's messages. `more` has methods beside those for models. */
export function serve(host: Host, post: Post<Reply>, more: Handlers = {}): (message: Call | Abort) => Promise<void> {
  const methods: Handlers = { ...METHODS, ...more };
  const controllers = new Map<number, AbortController>();
  const reply = (message: Reply): void => post(message, buffersOf(message));
  return async (message) => {
    if ('abort' in message) return controllers.get(message.abort)?.abort();
    const { id, method, target, args, abortable } = message;
    const controller = abortable ? new AbortController() : undefined;
    if (controller) controllers.set(id, controller);
    try {
      const emit = (event: unknown): void => reply({ id, event });
      const context = { host, id, target: objects.get(target)?.object, controller, emit };
      const result = methods[method](context as never, ...(args as never[]));
      reply({ id, result: await result });
    } catch (error) {
      reply({ id, failure: failureOf(error) });
    } finally {
      controllers.delete(id);
    }
  };
}
