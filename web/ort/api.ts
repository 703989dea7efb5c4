// onnxruntime's JavaScript API, which both entry points export.
import { env } from './env.js';
import { type CreateArguments, loadSession, type SessionOptions as Options } from './options.js';
import { type Fetches, type OnnxValueMap, type RunOptions as Run, Session } from './session.js';
import { Tensor } from './tensor.js';

export class InferenceSession extends Session {
  static async create(...args: CreateArguments): Promise<InferenceSession> {
    return new InferenceSession(await loadSession(args));
  }
}

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type RunOptions = Run;
  type FeedsType = OnnxValueMap;
  type FetchesType = Fetches;
  type ReturnType = OnnxValueMap;
  type OnnxValueMapType = OnnxValueMap;
}

export type { Env } from './env.js';
export type { Tensor as TypedTensor, Tensor as OnnxValue };
export { env, Tensor };
export default { InferenceSession, Tensor, env };
