import type { LoadOptions } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { getEngine } from '../engine/engines.js';
import { nodeHost } from '../engine/node-host.js';
import { shownUrl } from '../io/files/urls.js';
import { localPath } from '../io/hosts/node-files.js';
import type { Model } from '../model/model.js';
import { formatBytes } from '../model/profile/text.js';
import { nodeWorkers } from '../worker/node-workers.js';
import { loadModel } from '../worker/place.js';
import type { Arguments, Command } from './command.js';
import { showProgress } from './terminal.js';

export const LOAD_OPTIONS: Command['options'] = {
  'no-optimize': { help: 'take the graph as the file has it' },
};

export const DEVICE_OPTIONS: Command['options'] = {
  device: { value: 'NAME', help: 'cpu (default), webgpu, or auto for a hardware GPU if there is one' },
};

export const deviceOf = (args: Arguments): LoadOptions['device'] => args.choice('device', ['cpu', 'webgpu', 'auto']);

export const RUN_OPTIONS: Command['options'] = {
  threads: { value: 'N', help: 'threads to use (default: one for each core, up to 8)' },
  seed: { value: 'N', help: 'for made-up inputs and random operators (default: 0)' },
};

/** Shows that a model is loading, and returns what shows its downloads. */
export function startLoading(source: string): LoadOptions['onProgress'] {
  showProgress(`loading ${localPath(source) ?? shownUrl(source)}`);
  return ({ url, loaded, total }) =>
    showProgress(`${formatBytes(loaded)}${total ? ` of ${formatBytes(total)}` : ''} from ${shownUrl(url)}`);
}

export function openModel(source: string, args: Arguments, options: LoadOptions = {}): Promise<Model> {
  return loadModel(nodeHost, nodeWorkers, source, {
    optimize: !args.has('no-optimize'),
    threads: args.count('threads', 1),
    seed: args.count('seed') ?? 0,
    device: deviceOf(args),
    onProgress: startLoading(source),
    ...options,
  });
}

/** The engine that the models run on, which also reads and converts tensors. */
export const defaultEngine = (): Promise<Engine> => getEngine(nodeHost);
