// What the entry points for Node and for the web export alike.
export * from './analysis.js';
export * from './partition.js';
export type { Pipeline, PipelineOptions, PipelineRunOptions } from './pipeline.js';
export { estimateCosts, pipeline, split } from './stages.js';
export type * from './types.js';
