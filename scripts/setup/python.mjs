// The pinned Pythons that export models. The product, its build and `npm test` never need them.
import { delimiter, join } from 'node:path';
import { run, say } from '../process.mjs';
import { cached, cachePath } from './cache.mjs';
import { createPrefix } from './conda.mjs';

/** @typedef {{ name: string, description: string, conda: string[], pip: string[], pipAlone: string[] }} Environment */

/** @type {Environment} */
export const EXPORTERS = {
  name: 'py',
  description: 'PyTorch and the ONNX exporters (about 3 GB)',
  // PyTorch comes from conda-forge, whose CPU build leaves out gigabytes of CUDA.
  conda: ['python=3.12', 'pip', 'pytorch-cpu=2.13.0', 'torchvision=0.28.0', 'numpy=2.5'],
  pip: [
    'onnx==1.22.0',
    'onnx-ir==1.2.0',
    'onnxruntime==1.31.1',
    'onnxscript==0.7.2',
    'optimum==2.1.0',
    'optimum-onnx==0.1.0',
    'scikit-learn==1.8.0',
    'sentencepiece==0.2.3',
    'skl2onnx==1.20.0',
    'timm==1.0.32',
    'transformers==4.57.6',
  ],
  // Only an export script of the first and a model file of the second are used, so their dependencies are not.
  pipAlone: ['onnxruntime-genai==0.11.4', 'silero-vad==6.3'],
};

/**
 * Apart from the exporters, because it pins other versions of onnx and NumPy.
 * @type {Environment}
 */
export const LITERT_CONVERTER = {
  name: 'py-litert',
  description: 'onnx2tf (about 1 GB)',
  conda: ['python=3.12', 'pip'],
  pip: ['onnx2tf==2.6.9'],
  pipAlone: [],
};

/**
 * Apart from the exporters, so that the real models do not wait for TensorFlow.
 * @type {Environment}
 */
export const TENSORFLOW = {
  name: 'py-tensorflow',
  description: 'TensorFlow and tf2onnx (about 3 GB)',
  conda: ['python=3.12', 'pip'],
  // TensorFlow does not import with NumPy 2.6.
  pip: ['keras==3.16.0', 'numpy==2.5.*', 'onnx==1.22.0', 'tensorflow==2.22.1', 'tf2onnx==1.17.0'],
  pipAlone: [],
};

/**
 * @param {Environment} environment
 * @returns {Promise<string>} the prefix
 */
function ensurePython({ name, description, conda, pip, pipAlone }) {
  return cached(name, [...conda, ...pip, ...pipAlone].join(' '), async (prefix) => {
    say(`installing Python with ${description} into ${prefix} (once)`);
    await createPrefix(prefix, conda);
    const install = (args) =>
      run(join(prefix, 'bin', 'python'), ['-m', 'pip', 'install', '--quiet', ...args], { stdio: ['ignore', 2, 2] });
    await install(pip);
    if (pipAlone.length > 0) await install(['--no-deps', ...pipAlone]);
  });
}

/** @returns {Promise<string>} a folder with PEFT, for the `sys.path` of the exporters' Python */
export function ensurePeft() {
  const packages = ['accelerate==1.16.0', 'peft==0.22.0', 'psutil==7.2.2'];
  return cached('peft', packages.join(' '), (dir) =>
    runPython(EXPORTERS, ['-m', 'pip', 'install', '--no-deps', '--target', dir, ...packages], cachePath('')),
  );
}

/**
 * @param {Environment} environment
 * @param {number} threads
 * @returns {Promise<{ program: string, env: NodeJS.ProcessEnv }>}
 */
export async function pythonCommand(environment, threads) {
  const prefix = await ensurePython(environment);
  const env = {
    HF_HUB_CACHE: cachePath('hub'),
    ...process.env,
    PATH: join(prefix, 'bin') + delimiter + process.env.PATH,
    // A wheel imported before PyTorch would otherwise load the system's libstdc++, which may be too old for it.
    LD_LIBRARY_PATH: join(prefix, 'lib'),
    PYTHONNOUSERSITE: '1',
    OMP_NUM_THREADS: String(threads),
    MKL_NUM_THREADS: String(threads),
  };
  return { program: join(prefix, 'bin', 'python'), env };
}

/**
 * Runs Python on one thread, which also makes seeded weights repeatable. Its output is shown only if it fails.
 * @param {Environment} environment
 * @param {string[]} args
 * @param {string} cwd
 */
export async function runPython(environment, args, cwd) {
  const { program, env } = await pythonCommand(environment, 1);
  await run(program, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
}
