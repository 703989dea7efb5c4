export type WeftErrorCode =
  | 'invalid-model'
  | 'unsupported'
  | 'invalid-input'
  | 'operator-failed'
  | 'limit'
  | 'out-of-memory'
  | 'io'
  | 'disposed'
  | 'device-lost'
  | 'engine-failed';

/** Every failure but an abort, which rejects with its signal's reason. */
export class WeftError extends Error {
  override readonly name = 'WeftError';
  readonly code: WeftErrorCode;
  /** The node at fault, if one is. */
  declare readonly node?: string;
  /** In a pipeline, the index of the stage at fault. */
  declare readonly stage?: number;

  constructor(code: WeftErrorCode, message: string, options: { node?: string; stage?: number; cause?: unknown } = {}) {
    super(message, 'cause' in options ? { cause: options.cause } : undefined);
    this.code = code;
    if (options.node) this.node = options.node;
    if (options.stage !== undefined) this.stage = options.stage;
  }
}

/** @internal */
export function invalid(message: string): WeftError {
  return new WeftError('invalid-input', message);
}

/** @internal Passes a WeftError through, and makes one of anything else. */
export function wrapError(code: WeftErrorCode, action: string, cause: unknown): WeftError {
  if (cause instanceof WeftError) return cause;
  return new WeftError(code, `${action}: ${(cause as Error | undefined)?.message ?? String(cause)}`, { cause });
}

/** @internal The class of a value, even one from another realm, where `instanceof` fails. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** @internal A short account of a wrong argument. */
export function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  const name = classOf(value);
  return `${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}`;
}
