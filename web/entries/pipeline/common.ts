// What the entry points for Node and for the web export alike.

export type * from '../../model/profile/cost-graph.js';
export * from '../../pipeline/analysis.js';
export { toDot } from '../../pipeline/dot.js';
export * from '../../pipeline/partition.js';
export type { Pipeline, PipelineOptions, PipelineRunOptions } from '../../pipeline/pipeline.js';
export { toHtml } from '../../pipeline/report.js';
export { estimateCosts, pipeline, split } from '../../pipeline/stages.js';
export type * from '../../pipeline/types.js';
