import type { ModelSource } from '../../base/types.js';
import { webHost } from '../../engine/web-host.js';
import type { Generator } from '../../generate/generator.js';
import { loadGeneratorOn } from '../../generate/load.js';
import type { GeneratorOptions } from '../../generate/types.js';
import { webWorkersOf } from '../../worker/web-workers.js';

export * from './common.js';

const workers = webWorkersOf(
  'generatorWorkerUrl',
  'generate/worker.js',
  () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }),
);

/** Loads a language model with its tokenizer: a GGUF file, a checkpoint, an ONNX decoder, or a .weft file of one. */
export function loadGenerator(source: ModelSource, options?: GeneratorOptions): Promise<Generator> {
  return loadGeneratorOn(webHost, workers, source, options);
}
