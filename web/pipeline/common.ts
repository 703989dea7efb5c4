// What the entry points for Node and for the web export alike.
export * from './analysis.js';
export { toDot } from './dot.js';
export * from './partition.js';
export type { Pipeline, PipelineOptions, PipelineRunOptions } from './pipeline.js';
export { toHtml } from './report.js';
export { estimateCosts, pipeline, split } from './stages.js';
export type * from './types.js';
