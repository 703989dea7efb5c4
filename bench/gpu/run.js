// `npm run bench -- --device webgpu`
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { MODELS } from '../../examples/gpu/models.js';
import { attempt, root } from '../../scripts/process.mjs';
import { ensureWebGpu } from '../../scripts/setup/webgpu.mjs';
import { pack } from './pack.js';

const USAGE = `usage: npm run bench -- --device webgpu [MODEL...] [options]
  --software        use Mesa's software driver instead of the machine's GPU
  --only WHAT       speed or counts (default: both)
  --rounds N        turns for each runtime (default 7)
  --update FILE     also replace the tables that a Markdown file marks, as docs/gpu.md does
  --pack FILE       measure nothing, and write a .tar.xz that measures on another machine
models: ${MODELS.map(({ id }) => id).join(' ')}`;

const PASSED_ON = { only: { type: 'string' }, rounds: { type: 'string' }, update: { type: 'string' } };
const OWN = {
  device: { type: 'string' },
  software: { type: 'boolean' },
  pack: { type: 'string' },
  help: { type: 'boolean' },
};

/** @param {string[]} args @returns {Promise<number | void>} the exit status */
export async function benchmarkGpu(args) {
  const { values, positionals } = parseArgs({ args, options: { ...OWN, ...PASSED_ON }, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  if (values.device !== 'webgpu') throw new Error(`--device takes webgpu, but got ${values.device}`);
  if (values.pack) return pack(values.pack);
  const env = { ...process.env, ...(await ensureWebGpu({ software: values.software === true })) };
  const passed = Object.keys(PASSED_ON).flatMap((name) => (values[name] ? [`--${name}`, values[name]] : []));
  const script = join(root, 'bench', 'gpu', 'measure.mjs');
  return (await attempt(process.execPath, [script, ...positionals, ...passed], { env, cwd: process.cwd() })).status;
}
