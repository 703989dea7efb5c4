import { shownUrl } from '../files/urls.js';
import { nodeHost } from '../hosts/node.js';
import { localPath } from '../hosts/node-files.js';
import { type LoadOptions, load, type Model } from '../node.js';
import { formatBytes } from '../profile/text.js';
import type { Engine } from '../runtime/engine.js';
import { getEngine } from '../runtime/engines.js';
import type { Arguments, Command } from './command.js';
import { showProgress } from './terminal.js';

export const LOAD_OPTIONS: Command['options'] = {
  'no-optimize': { help: 'take the graph as the file has it' },
};

export const RUN_OPTIONS: Command['options'] = {
  threads: { value: 'N', help: 'threads to use (default: one for each core, up to 8)' },
  seed: { value: 'N', help: 'for made-up inputs and random operators (default: 0)' },
};

export function openModel(source: string, args: Arguments, options: LoadOptions = {}): Promise<Model> {
  showProgress(`loading ${localPath(source) ?? shownUrl(source)}`);
  return load(source, {
    optimize: !args.has('no-optimize'),
    threads: args.count('threads', 1),
    seed: args.count('seed') ?? 0,
    onProgress: ({ url, loaded, total }) =>
      showProgress(`${formatBytes(loaded)}${total ? ` of ${formatBytes(total)}` : ''} from ${shownUrl(url)}`),
    ...options,
  });
}

/** The engine that the models run on, which also reads and converts tensors. */
export const defaultEngine = (): Promise<Engine> => getEngine(nodeHost);
