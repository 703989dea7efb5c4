// The build puts Emscripten's script here.
import type { EngineFactory } from './native.js';

declare const createEngine: EngineFactory;
export default createEngine;
