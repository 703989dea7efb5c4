// The messages between a thread and the worker that holds its engine.
import { WeftError, type WeftErrorCode, wrapError } from '../base/error.js';
import type { AdapterFiles, EngineBinary, LoadOptions, NarrowedWeight } from '../base/types.js';

export interface Call {
  id: number;
  method: string;
  /** The id of the call that made the model or stream. */
  target?: number;
  args: unknown[];
  /** An Abort may follow. */
  abortable?: boolean;
}

export interface Abort {
  abort: number;
}

/** A WeftError as data: cloning one would lose its class and its fields. */
export interface Failure {
  code: WeftErrorCode;
  message: string;
  node?: string;
}

/** Any number of events, then a result or a failure. */
export type Reply = { id: number; event: unknown } | { id: number; result: unknown } | { id: number; failure: Failure };

/** A URL or a path, a Blob, or bytes with the URL that they came from. */
export type SentSource = string | Blob | { chunks: Uint8Array[]; url?: string };

/** What the worker tells while it saves a model. */
export interface SaveEvent {
  piece?: Uint8Array;
  progress?: { done: number; total: number };
  narrowed?: NarrowedWeight[];
}

export interface LoadRequest {
  adapter?: AdapterFiles<SentSource>;
  source: SentSource;
  externalData: Map<string, SentSource>;
  options: LoadOptions;
  wantsProgress: boolean;
  wasmUrls: Record<`${EngineBinary}.wasm` | 'gpu.js', string>;
  workerUrl?: string;
}

/** What stands in for a run's listener and signal. */
export interface RunLink {
  /** Each call of an operator is to be sent as an event. */
  watched?: boolean;
  /** See interrupt.ts. */
  cell?: Int32Array;
}

export type Post<T, Transfer = ArrayBuffer> = (message: T, transfer: Transfer[]) => void;

export interface WorkerHandle {
  /** @internal */
  post: Post<Call | Abort, ArrayBuffer | MessagePort>;
  /** In Node, whether the worker keeps the process from exiting. */
  keepAlive?(busy: boolean): void;
  terminate(): unknown;
}

/** How a host makes the worker. It is apart from Host so that the worker's script does not refer to itself. */
export interface Workers {
  byDefault(): boolean;
  start(onReply: (reply: Reply) => void, onDeath: (reason: string) => void): WorkerHandle;
}

export function failureOf(error: unknown): Failure {
  const { code, message, node } = wrapError('engine-failed', "the engine's worker failed", error);
  return { code, message, node };
}

export function errorOf({ code, message, node }: Failure): WeftError {
  return new WeftError(code, message, { node });
}
