// weftnn finetune, and weftnn convert on a decoder.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { root } from '../../scripts/process.mjs';
import { node, model as onnxModel } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { bytesOf, checkpoint, END, folders, referenceLogits } from './tiny.js';

jest.setTimeout(120_000);

const dir = folders()(
  Object.fromEntries(Object.entries(checkpoint()).map(([name, content]) => [`tiny/${name}`, content])),
);
const main = join(root, 'dist', 'cli', 'main.js');
const cli = (line) => spawnSync(process.execPath, [main, ...line.split(' ')], { cwd: dir, encoding: 'utf8' });
const put = (name, content) => writeFileSync(join(dir, name), content);
const adapterIn = (name) => readFileSync(join(dir, name, 'adapter_model.safetensors'));

function json(line) {
  const { status, stdout, stderr } = cli(`${line} --json`);
  expect([status, stderr]).toEqual([0, '']);
  return JSON.parse(stdout);
}

const lineOf = (...turns) =>
  JSON.stringify({ messages: turns.map((content, i) => ({ role: i % 2 ? 'assistant' : 'user', content })) });
const FACTS = { 'sky?': 'blue', 'sun?': 'gold', 'moss?': 'lush' };
const LINES = Object.entries(FACTS).map((turns) => lineOf(...turns));
put('facts.jsonl', LINES.join('\n'));

const logSoftmaxAt = (logits, id) => logits[id] - Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit), 0));

describe('finetune', () => {
  test("the loss is the mean over the assistant's tokens, with the one that ends its turn", () => {
    const conversations = [
      ['a', 'bcd', 'ef', 'g'],
      ['a', 'xyzzy?'],
    ];
    put('turns.jsonl', conversations.map((turns) => lineOf(...turns)).join('\n'));
    const scores = conversations.flatMap((turns) => {
      const [ids, places] = [[], []];
      for (const [i, text] of turns.entries()) {
        // The tokenizer has a token for "er".
        ids.push(1, ...(i % 2 ? bytesOf('assistant') : [...bytesOf('us'), 267]), ...bytesOf('\n'));
        for (const id of [...bytesOf(text), END]) {
          if (i % 2) places.push(ids.length);
          ids.push(id);
        }
        ids.push(...bytesOf('\n'));
      }
      const logits = referenceLogits(ids);
      return places.map((place) => logSoftmaxAt(logits[place - 1], ids[place]));
    });
    const { epochs } = json('finetune tiny turns.jsonl turns --epochs 1');
    expect(epochs[0].loss).toBeCloseTo(-scores.reduce((a, b) => a + b) / scores.length, 4);
  });

  test('it teaches facts, which stay when the adapter is merged', () => {
    json('finetune tiny facts.jsonl taught --epochs 100 --learning-rate 0.005');
    expect(readdirSync(join(dir, 'taught'))).toEqual(['adapter_config.json', 'adapter_model.safetensors']);
    json('convert tiny merged.weft --adapter taught');
    expect(JSON.stringify(json('inspect merged.weft'))).not.toMatch(/MatMul/);
    for (const model of ['tiny --adapter taught', 'merged.weft']) {
      for (const [question, answer] of Object.entries(FACTS)) {
        expect(cli(`chat ${model} ${question} --temperature 0 --max-tokens 9`).stdout).toBe(`${answer}\n`);
      }
    }
  });

  test('a byte order mark, CRLF, blank lines and UTF-16 change nothing', () => {
    const messy = `\ufeff${LINES.join('\r\n  \r\n')}\r\n\r\n`;
    put('messy.jsonl', messy);
    put('wide.jsonl', Buffer.from(messy, 'utf16le'));
    for (const name of ['facts', 'messy', 'wide']) json(`finetune tiny ${name}.jsonl ${name}-out --epochs 2`);
    for (const name of ['messy', 'wide']) expect(adapterIn(`${name}-out`).equals(adapterIn('facts-out'))).toBe(true);
  });

  test.each([
    ['--learning-rate 1e30', /diverged at step \d+: try a lower --learning-rate\n$/],
    ['--memory 1 --rank 512', /--memory is too small: the least that would do is \d+\n$/],
  ])('%s fails in its own terms, and leaves nothing in the way', (options, message) => {
    expect(cli(`finetune tiny facts.jsonl failed ${options}`).stderr).toMatch(message);
    expect(readdirSync(join(dir, 'failed'))).toEqual([]);
  });

  test('it holds out a tenth of enough examples', () => {
    put('many.jsonl', Array.from({ length: 40 }, (_, i) => lineOf(`${i}?`, 'same')).join('\n'));
    const { examples, heldOut, heldOutLossBefore, epochs } = json('finetune tiny many.jsonl many --epochs 2');
    expect([examples, heldOut]).toEqual([36, 4]);
    expect(epochs[1].heldOutLoss).toBeLessThan(heldOutLossBefore);
  });

  test('after Ctrl-C it goes on to the same bits, and only with the same settings', async () => {
    const line = (out) => `finetune tiny facts.jsonl ${out} --epochs 150 --batch 2`;
    const child = spawn(process.execPath, [main, ...line('stopped').split(' ')], { cwd: dir });
    child.stderr.on('data', (text) => /epoch 2 /.test(text) && child.kill('SIGINT'));
    expect((await once(child, 'exit'))[0]).toBe(130);
    expect(cli(`${line('stopped')} --rank 4`)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/differs in rank/),
    });
    expect(cli(`${line('stopped')} --weights int4`).stderr).toMatch(/differs in model/);
    expect(json(`${line('stopped')} --rank 16`).resumedAt).toBeGreaterThanOrEqual(4);
    json(line('straight'));
    expect(adapterIn('stopped').equals(adapterIn('straight'))).toBe(true);
  });

  test.each([
    ['{"messages": [', /JSON/],
    ['{"text": "a"}', /"messages" is undefined/],
    ['[1]', /expected a plain object/],
    [lineOf('only a question'), /no message of the assistant/],
    [lineOf('a', 5), /content is 5/],
    [lineOf('a', 'b').replace('assistant', 'Assistant'), /role "Assistant"/],
    [lineOf('a', '').replace('""', 'null,"tool_calls":[{}]'), /tool_calls, which the model's chat template leaves out/],
    [lineOf('a', 'b').replace('"b"', '"b","weight":0'), /no message of the assistant/],
    [lineOf('a', 'b'.repeat(600)), /context holds 512/],
  ])('bad line %# is an error with its number, and nothing is written', (bad, message) => {
    put('bad.jsonl', `${LINES[0]}\n\n${bad}\n`);
    const { status, stderr } = cli('finetune tiny bad.jsonl never');
    expect([status, stderr]).toEqual([1, expect.stringMatching(/^weftnn: bad.jsonl, line 3: /)]);
    expect(stderr).toMatch(message);
    expect(readdirSync(dir)).not.toContain('never');
  });
});

describe('convert', () => {
  const TEXT = 'A weft is drawn across a warp, so as to make a web of wool. ';
  put('short.txt', TEXT);
  put('long.txt', TEXT.repeat(60));

  test("it reports a decoder's perplexity and agreement", () => {
    const ids = bytesOf(TEXT);
    const logits = referenceLogits(ids);
    const mean = ids.slice(1).reduce((sum, id, i) => sum + logSoftmaxAt(logits[i], id), 0) / (ids.length - 1);
    const { tokens, perplexity, topAgreement, outputs } = json(
      'convert tiny half.weft --weights float16 --text short.txt',
    );
    expect([tokens, topAgreement, outputs]).toEqual([ids.length - 1, 1, undefined]);
    expect(Math.log(perplexity.before)).toBeCloseTo(-mean, 3);
    expect(Math.log(perplexity.after)).toBeCloseTo(-mean, 3);
    expect(cli('convert tiny small.onnx --weights int4').stdout).toMatch(
      /wrote itself.*\nperplexity .*\ntop-1 agreement/,
    );
  });

  test('text calibrates every matrix but the table', () => {
    const { weights, text } = json('convert tiny fitted.weft --weights int4 --calibrate long.txt');
    expect(weights.filter(({ isCalibrated }) => !isCalibrated).map(({ name }) => name)).toEqual([
      'model.embed_tokens.weight',
    ]);
    expect(text).toMatch(/held out/);
  });

  const nodes = [
    node('MatMul', ['x', 'w'], ['y']),
    node('Greater', ['y', 'zero'], ['g']),
    node('NonZero', ['g'], ['found']),
  ];
  const initializers = { w: rng(1).tensor([64, 512]), zero: { dtype: 'float32', shape: [], data: Float32Array.of(0) } };
  put(
    'find.onnx',
    onnxModel({ nodes, inputs: { x: { dtype: 'float32', shape: [16, 64] } }, outputs: ['y', 'found'], initializers }),
  );

  test('it says what made-up inputs are worth, and when shapes differ', () => {
    const { stdout } = cli('convert find.onnx found.weft --weights int4');
    expect(stdout).toMatch(/"found" cannot be compared: its shape went from.*prove nothing/s);
    expect(stdout).not.toMatch(/NaN/);
  });

  test('inputs calibrate any model', () => {
    const random = rng(2);
    const sample = () => JSON.stringify({ x: Array.from({ length: 16 }, () => [...random.tensor([64]).data]) });
    put('samples.jsonl', Array.from({ length: 10 }, sample).join('\n'));
    const result = json('convert find.onnx found.weft --weights int4 --calibrate samples.jsonl');
    expect(result).toMatchObject({
      weights: [{ isCalibrated: true }],
      sample: expect.stringMatching(/held out/),
      madeUp: {},
    });
    expect(cli('convert find.onnx x.weft --weights int4 --calibrate long.txt').stderr).toMatch(
      /only a decoder reads text/,
    );
  });
});
