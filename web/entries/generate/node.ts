import { Worker } from 'node:worker_threads';
import type { ModelSource } from '../../base/types.js';
import { nodeHost } from '../../engine/node-host.js';
import type { Generator } from '../../generate/generator.js';
import { loadGeneratorOn } from '../../generate/load.js';
import type { GeneratorOptions } from '../../generate/types.js';
import { nodeWorkersOf, WORKER_OPTIONS } from '../../worker/node-workers.js';

export * from './common.js';

const workers = nodeWorkersOf(
  'generatorWorkerUrl',
  () => new Worker(new URL('./node-worker.js', import.meta.url), WORKER_OPTIONS),
);

/** Loads a language model with its tokenizer: a GGUF file, a checkpoint, an ONNX decoder, or a .weft file of one. */
export function loadGenerator(source: ModelSource, options?: GeneratorOptions): Promise<Generator> {
  return loadGeneratorOn(nodeHost, workers, source, options);
}
