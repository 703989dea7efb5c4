// The pinned Python that exports models. The product, its build and `npm test` never need it.
import { delimiter, join } from 'node:path';
import { cached, cachePath } from './cache.mjs';
import { createPrefix } from './conda.mjs';
import { run, say } from './process.mjs';

// PyTorch comes from conda-forge, whose CPU build leaves out gigabytes of CUDA.
const CONDA = ['python=3.12', 'pip', 'pytorch-cpu=2.13.0', 'torchvision=0.28.0', 'numpy=2.5'];
const PIP = [
  'onnx==1.22.0',
  'onnx-ir==1.2.0',
  'onnxruntime==1.31.1',
  'onnxscript==0.7.2',
  'optimum==2.1.0',
  'optimum-onnx==0.1.0',
  'scikit-learn==1.8.0',
  'skl2onnx==1.20.0',
  'timm==1.0.32',
  'transformers==4.57.6',
];
// Only an export script of the first and a model file of the second are used.
const PIP_WITHOUT_DEPENDENCIES = ['onnxruntime-genai==0.11.4', 'silero-vad==6.3'];

/** @returns {Promise<string>} the prefix */
function ensurePython() {
  return cached('py', [...CONDA, ...PIP, ...PIP_WITHOUT_DEPENDENCIES].join(' '), async (prefix) => {
    say(`installing Python, PyTorch and the ONNX exporters into ${prefix} (once; about 3 GB)`);
    await createPrefix(prefix, CONDA);
    for (const args of [PIP, ['--no-deps', ...PIP_WITHOUT_DEPENDENCIES]]) {
      await run(join(prefix, 'bin', 'python'), ['-m', 'pip', 'install', '--quiet', ...args], {
        stdio: ['ignore', 2, 2],
      });
    }
  });
}

/**
 * Runs Python on one thread, which also makes seeded weights repeatable. Its output is shown only if it fails.
 * @param {string[]} args
 */
export async function runPython(args) {
  const prefix = await ensurePython();
  const bin = join(prefix, 'bin');
  const env = {
    HF_HUB_CACHE: cachePath('hub'),
    ...process.env,
    PATH: bin + delimiter + process.env.PATH,
    // A wheel imported before PyTorch would otherwise load the system's libstdc++, which may be too old for it.
    LD_LIBRARY_PATH: join(prefix, 'lib'),
    PYTHONNOUSERSITE: '1',
    OMP_NUM_THREADS: '1',
    MKL_NUM_THREADS: '1',
  };
  await run(join(bin, 'python'), args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
}
