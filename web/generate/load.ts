import { checkKeys } from '../base/options.js';
import type { ModelSource } from '../base/types.js';
import { grammarLocation } from '../engine/grammar-location.js';
import type { Host } from '../engine/host.js';
import { runsInWorker } from '../worker/place.js';
import type { Workers } from '../worker/protocol.js';
import { Generator } from './generator.js';
import { loadLocalGenerator } from './local.js';
import { loadRemoteGenerator } from './remote.js';
import type { GeneratorOptions } from './types.js';

const OPTIONS =
  'contextLength kvCache weights weightTypes adapter device threads worker seed signal onProgress cache headers retries stallTimeout sha256 externalData dims optimize keep binary';

export async function loadGeneratorOn(
  host: Host,
  workers: Workers,
  source: ModelSource,
  given: GeneratorOptions = {},
): Promise<Generator> {
  const isRemote = runsInWorker(workers, checkKeys(given, 'loadGenerator', OPTIONS.split(' ')));
  const options = { ...given, grammarUrl: host.resolveUrl(grammarLocation()) };
  return new Generator(
    await (isRemote ? loadRemoteGenerator(host, workers, source, options) : loadLocalGenerator(host, source, options)),
  );
}
