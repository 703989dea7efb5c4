// Finds and reads the two files of a LoRA adapter.
import { classOf, describe, invalid } from '../../base/error.js';
import { asUtf8 } from '../../base/text.js';
import type { AdapterFiles, AdapterSource, LoadOptions, ModelSource } from '../../base/types.js';
import { withCache } from '../cache/load-cache.js';
import type { FileHost } from '../hosts/file-host.js';
import { firstBytes, type ModelFile } from './file.js';
import { accessOf } from './headers.js';
import { plainSource } from './locate.js';
import { RemoteFiles } from './remote-files.js';
import { openSource } from './source.js';
import { isHttp, parseUrl } from './urls.js';

export const ADAPTER_CONFIG = 'adapter_config.json';
export const ADAPTER_WEIGHTS = 'adapter_model.safetensors';

// People name the adapter's folder, or either file in it.
const LAST_STEP = /([/\\]|^)(adapter_config\.json|adapter_model\.safetensors)?$|$/;

function fileIn(host: FileHost, folder: string, name: string): string {
  const inside = (path: string): string => path.replace(LAST_STEP, (step, slash) => (step && !slash ? '' : '/') + name);
  const location = folder.startsWith('hf:') ? folder : host.resolveUrl(folder);
  if (!isHttp(location)) return inside(location);
  const url = parseUrl(location);
  url.pathname = inside(url.pathname);
  return url.href;
}

export function adapterFiles(host: FileHost, adapter: AdapterSource): AdapterFiles<ModelSource> {
  const kind = classOf(adapter);
  const find = (name: keyof AdapterFiles): ModelSource | undefined => {
    if (kind === 'String' || kind === 'URL') return adapter === '' ? undefined : fileIn(host, String(adapter), name);
    if (kind !== 'Array' && kind !== 'FileList') return (adapter as AdapterFiles<ModelSource> | null)?.[name];
    const named = Array.from(adapter as ArrayLike<File>).filter((file) => file?.name === name);
    if (named.length > 1) throw invalid(`the adapter's list of files has ${named.length} named ${name}`);
    return named[0];
  };
  const [config, weights] = [find(ADAPTER_CONFIG), find(ADAPTER_WEIGHTS)];
  if (config && weights) return { [ADAPTER_CONFIG]: config, [ADAPTER_WEIGHTS]: weights };
  throw invalid(
    `adapter is ${describe(adapter)}: expected a folder, or the files ${ADAPTER_CONFIG} and ${ADAPTER_WEIGHTS}`,
  );
}

/** `options` are the model's, with `access` in place of `headers`, so that those go to no other origin. */
export function readAdapter(host: FileHost, adapter: AdapterSource, options: LoadOptions): Promise<AdapterFiles> {
  const files = adapterFiles(host, adapter);
  const { signal, onProgress, cache, retries, stallTimeout, sha256, access } = options;
  const shared = { signal, onProgress, cache, retries, stallTimeout, sha256, access };
  const [configSource] = plainSource(host, files[ADAPTER_CONFIG], shared);
  const [weightsSource, located] = plainSource(host, files[ADAPTER_WEIGHTS], shared);
  const own = { ...located, access: accessOf(host, weightsSource, located) };
  return withCache(host, own, async (store) => {
    const remote = new RemoteFiles(host, own, store);
    const opened: ModelFile[] = [];
    try {
      const weights = await openSource(host, weightsSource, own, (url) => remote.openModel(url));
      opened.push(weights);
      const config = await openSource(host, configSource, own, (url) => remote.openPart(url, weights));
      opened.push(config);
      return {
        [ADAPTER_CONFIG]: asUtf8(firstBytes(config, config.size), 'invalid-model'),
        [ADAPTER_WEIGHTS]: firstBytes(weights, weights.size),
      };
    } finally {
      for (const file of [...opened, ...remote.takeDownloads()]) file.close?.();
    }
  });
}
