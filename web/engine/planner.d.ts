// The build puts Emscripten's script here. web/pipeline/planner.ts declares its functions.
import type { Factory } from './instantiate.js';

declare const createPlanner: Factory<unknown>;
export default createPlanner;
