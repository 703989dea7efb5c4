// The worker's side: holds models and streams, and answers calls on them.

import { buffersOf } from '../base/feeds.js';
import type { Feeds, ModelSource, PlanOptions, SaveOptions, StreamOptions } from '../base/types.js';
import { memoryHere } from '../engine/engines.js';
import { configure, type Host } from '../engine/host.js';
import type { StageRequest } from '../engine/records.js';
import { fileOfChunks } from '../io/files/file.js';
import { sourceOfFile } from '../io/files/source.js';
import { siblingsOf } from '../io/files/urls.js';
import type { Runnable, StreamBackend } from '../model/backend.js';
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
  type SentSource,
} from './protocol.js';
import { Relay, type Wiring } from './relay.js';

interface Context<Target = LocalModel> {
  host: Host;
  id: number;
  target: Target;
  controller?: AbortController;
  emit(event: unknown): void;
}

/** Models and streams, by the id of the call that made each. */
const objects = new Map<number | undefined, { object: Runnable; model?: Runnable }>();

/** A worker holds at most one stage of a pipeline. */
let relay: Relay | undefined;

function received(source: SentSource): ModelSource {
  if (typeof source === 'string' || !('chunks' in source)) return source;
  return sourceOfFile({ ...fileOfChunks(source.chunks), siblings: siblingsOf(source.url ?? '') });
}

const METHODS = {
  async load({ host, id, controller, emit }: Context, request: LoadRequest) {
    const { wasmUrls, workerUrl } = request;
    configure({ wasmUrl: (file) => wasmUrls[file as keyof typeof wasmUrls], workerUrl });
    const model = await loadHere(host, received(request.source), {
      ...request.options,
      externalData: new Map([...request.externalData].map(([location, source]) => [location, received(source)])),
      signal: controller?.signal,
      onProgress: request.wantsProgress ? emit : undefined,
    });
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

  save({ target, emit }: Context, options: SaveOptions, inPieces: boolean) {
    return target.save(inPieces ? { ...options, to: new WritableStream({ write: emit }) } : options);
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

  async dispose({ target }: Context<Runnable>) {
    await target.dispose();
    for (const [id, { object, model }] of objects) if (object === target || model === target) objects.delete(id);
  },
};

export type Method = keyof typeof METHODS;

/** Returns the listener for the worker's messages. */
export function serve(host: Host, post: Post<Reply>): (message: Call | Abort) => Promise<void> {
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
      const result = (METHODS[method as Method] as (context: unknown, ...args: unknown[]) => unknown)(context, ...args);
      reply({ id, result: await result });
    } catch (error) {
      reply({ id, failure: failureOf(error) });
    } finally {
      controllers.delete(id);
    }
  };
}
