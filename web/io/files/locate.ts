// From what a caller names to the files that may be its model.
import { classOf, describe, invalid, WeftError } from '../../base/error.js';
import { checkRecord, externalFiles } from '../../base/options.js';
import type { LoadOptions, ModelSource } from '../../base/types.js';
import type { FileHost } from '../hosts/file-host.js';
import { isHttp, parseUrl } from './urls.js';

export const CHECKPOINT_FILE = 'config.json';

// Where checkpoints, optimum, onnxruntime-genai and transformers.js put a model within its folder.
const USUAL_FILES = ['model.onnx', CHECKPOINT_FILE, 'onnx/model.onnx'];
const MODEL_FILE = /\.(gguf|onnx|weft)$/i;
const LATER_SPLIT = /-(?!00001)\d{5}-of-\d{5}\.gguf$/i;
const HUB_NAME = /^hf:([\w.-]+\/[\w.-]+)(?:@([^/]+))?(?:\/(.*))?$/;

/** A file that may be the model. */
export interface Candidate {
  source: ModelSource;
  /** Its name, if it has one, and that of its folder. */
  name: string;
  folder: string;
  /** It is known to have neighbours, which may hold a tokenizer. */
  isInFolder: boolean;
}

/** Of the files in a folder, those that may be its model, the likeliest first. */
function modelsAmong(names: readonly string[], folder: string): string[] {
  const hasWeights = names.some((name) => name.endsWith('.safetensors'));
  const usual = USUAL_FILES.filter((name) => names.includes(name) && (name !== CHECKPOINT_FILE || hasWeights));
  if (usual.length > 0) return usual;
  const models = names.filter((name) => MODEL_FILE.test(name) && !LATER_SPLIT.test(name));
  if (models.length > 1) throw invalid(`${folder} has several models: name one of ${models.join(', ')}`);
  if (models.length === 0 && !names.includes(CHECKPOINT_FILE)) {
    throw new WeftError(
      'io',
      `${folder} has no model: expected ${CHECKPOINT_FILE} with safetensors, or a .gguf, .onnx or .weft file`,
    );
  }
  return [models[0] ?? CHECKPOINT_FILE];
}

function fromHub(host: FileHost, name: string, options: LoadOptions): [ModelSource, LoadOptions] {
  const [, repository, revision = 'main', file = ''] = HUB_NAME.exec(name) ?? [];
  if (!repository || /[:/]\.\.?(\/|@|$)/.test(name)) {
    throw invalid(`the model is ${describe(name)}: expected hf:OWNER/NAME or hf:OWNER/NAME/FILE`);
  }
  const { endpoint = 'https://huggingface.co', token } = host.hub?.() ?? {};
  const path = [revision, ...file.split('/')].map(encodeURIComponent).join('/');
  const headers = options.headers ?? (token ? { Authorization: `Bearer ${token}` } : undefined);
  return [
    `${endpoint.replace(/\/$/, '')}/${repository}/resolve/${path}`,
    { ...options, cache: options.cache ?? true, headers, isInFolder: true },
  ];
}

function fromFiles(list: readonly File[], options: LoadOptions): [ModelSource, LoadOptions] {
  const files = new Map<string, File>();
  for (const file of list) {
    if (typeof file?.name !== 'string') throw invalid(`the list of files has ${describe(file)}: expected only Files`);
    // A chosen folder's files have paths that start with its name.
    const path = file.webkitRelativePath?.replace(/^[^/]*\//, '') || file.name;
    if (files.has(path)) throw invalid(`the list of files has two named ${describe(path)}`);
    files.set(path, file);
  }
  const [path] = modelsAmong([...files.keys()], 'the list of files');
  const model = files.get(path) as File;
  const folder = path.slice(0, -model.name.length);
  // A file in the model's own folder comes last, and so wins over one of that name further out.
  const beside = [...files].flatMap(([other, file]) =>
    other.startsWith(folder) ? [[other.slice(folder.length), file] as const] : [],
  );
  const externalData = new Map<string, ModelSource>([...files, ...beside, ...externalFiles(options)]);
  return [model, { ...options, externalData, fileName: model.name, isInFolder: true }];
}

/** Turns a name on the hub into a URL, and a list of files into one with the others as its external data. */
export function plainSource<Source>(
  host: FileHost,
  source: Source,
  options: LoadOptions,
): [Source | ModelSource, LoadOptions] {
  checkRecord(options, 'options');
  if (typeof source === 'string' && source.startsWith('hf:')) return fromHub(host, source, options);
  const isList = (Array.isArray(source) && source.length > 0) || classOf(source) === 'FileList';
  if (isList) return fromFiles(Array.from(source as ArrayLike<File>), options);
  return [source, classOf(source) === 'File' ? { ...options, fileName: (source as File).name } : options];
}

function candidateAt(location: string, isInFolder: boolean): Candidate {
  const isUrl = isHttp(location) || location.startsWith('file:');
  const steps = (isUrl ? parseUrl(location).pathname : location).split(/[/\\]/).slice(-2);
  const [name, folder = ''] = steps.reverse().map((step) => (isUrl ? decodeStep(step) : step));
  return { source: location, name, folder, isInFolder };
}

function decodeStep(step: string): string {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

/** The files to try, in order. A URL may be that of a folder even if it does not end in a slash. */
export function candidatesFor(host: FileHost, source: ModelSource, options: LoadOptions): Candidate[] {
  const isInFolder = options.isInFolder === true;
  if (!['String', 'URL'].includes(classOf(source))) {
    return [{ source, name: options.fileName ?? '', folder: '', isInFolder }];
  }
  const location = host.resolveUrl(String(source));
  const listed = host.listLocal?.(location);
  if (listed) return modelsAmong(listed.names, listed.path).map((name) => candidateAt(`${listed.path}/${name}`, true));
  const file = candidateAt(location, isInFolder);
  if (!isHttp(location) || /\.[a-z]{2,5}$/i.test(file.name)) return [file];
  const inside = USUAL_FILES.map((name) => {
    const url = parseUrl(location);
    url.pathname = `${url.pathname.replace(/\/$/, '')}/${name}`;
    return candidateAt(url.href, true);
  });
  // Whatever a URL with a query serves, it may be the model itself.
  return file.name === '' && parseUrl(location).search === '' ? inside : [file, ...inside];
}
