// A LoRA step on SmolLM2-135M in 4 bits, beside native PyTorch with PEFT in float32.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { memory, tensor } from 'weftnn';
import { adamW, crossEntropy, importModel, init, lora, trainer } from 'weftnn/train';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { EXPORTERS, ensurePeft, pythonCommand } from '../../scripts/setup/python.mjs';
import { ensureSmolLm, ensureSource } from '../../tests/generate/llama-cpp.js';
import { summarize } from '../measure/measure.js';

const TOKENS = 512;
const ROUNDS = 3;
const THREAD_COUNTS = [1, 2];
// Four bits raise the loss by about 0.2.
const MOST_LOSS_DIFFERENCE = 0.5;

/** @typedef {{ step(): Promise<number> | number, close(): void }} Entrant */

/** @returns {Promise<Entrant>} */
async function openPyTorch(dir, ids, threads) {
  const { program, env } = await pythonCommand(EXPORTERS, threads);
  const args = [join(import.meta.dirname, 'peft_step.py'), await ensurePeft(), dir, String(threads)];
  const child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const losses = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async step() {
      child.stdin.write(`${JSON.stringify(ids)}\n`);
      return Number((await losses.next()).value);
    },
    close: () => child.stdin.end(),
  };
}

/** @returns {Entrant} */
function openWeftnn(model, ids) {
  const adapter = lora(model);
  const loss = (params, tokens, labels) =>
    crossEntropy(adapter.fn(params, { input_ids: tokens }).logits, labels, { ignoreIndex: -100 });
  const training = trainer(loss, adapter.params, adamW({ learningRate: 1e-4 }), { recompute: 'auto' });
  const batch = [ids, [...ids.slice(1), -100]].map((row) => tensor([row], undefined, 'int64'));
  return {
    step: () => training.step(...batch),
    close() {
      training.dispose();
      adapter.dispose();
    },
  };
}

/** @returns {Promise<import('../report/markdown.js').Table>} */
export async function measureLora() {
  const dir = await ensureSmolLm('135M');
  const ids = readTokenizer(dir)
    .encode(readFileSync(join(await ensureSource(), 'CONTRIBUTING.md'), 'utf8'))
    .ids.slice(0, TOKENS);
  const model = await importModel(dir, { weights: 'int4' });
  const lines = [];
  for (const threads of THREAD_COUNTS) {
    await init({ threads });
    const { liveBytes } = await memory({ resetPeak: true });
    const entrants = [openWeftnn(model, ids), await openPyTorch(dir, ids, threads)];
    const [ours, theirs] = [await entrants[0].step(), await entrants[1].step()];
    if (!(Math.abs(ours - theirs) < MOST_LOSS_DIFFERENCE)) throw new Error(`the losses are ${ours} and ${theirs}`);
    const times = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, entrant] of entrants.entries()) {
        const start = performance.now();
        await entrant.step();
        times[i].push(performance.now() - start);
      }
    }
    const added = (await memory()).peakBytes - liveBytes;
    for (const entrant of entrants) entrant.close();
    const seconds = times.map((each) => summarize(each).ms / 1000);
    const speed = `${(seconds[1] / seconds[0]).toFixed(2)}×`;
    lines.push([
      String(threads),
      ...seconds.map((each) => `${each.toFixed(1)} s`),
      speed,
      `${(added / 1e6).toFixed(0)} MB`,
    ]);
  }
  return {
    name: 'lora',
    header: ['Threads', 'weftnn', 'PyTorch', 'Speed (target 0.5×)', 'Added memory (target 250 MB)'],
    lines,
  };
}
