// The build puts Emscripten's script here.
import type { EngineFactory } from '../runtime/native.js';

declare const createEngine: EngineFactory;
export default createEngine;
