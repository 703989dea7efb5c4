import type { Value } from '../base/tensor.js';
import type { OperatorCall } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { formatCall, formatTable, formatType, printable } from '../model/profile/text.js';
import type { Command } from './command.js';
import { type Element, elementsOf, isFloat, isTensor, plainValue } from './elements.js';
import { describeMadeUp, FEED_OPTIONS, withInputs } from './feeds.js';
import { plainResults, writeResults } from './files.js';
import { DEVICE_OPTIONS, defaultEngine, LOAD_OPTIONS, openModel, RUN_OPTIONS } from './loading.js';
import { formatNumber, paragraphs, showProgress, toJson } from './terminal.js';

const MOST_SHOWN = 8;

function summarise(engine: Engine, value: Value): [string, string] {
  if (!isTensor(value)) {
    const text = toJson(plainValue(engine, value));
    const kind = value === null ? 'none' : Array.isArray(value) ? `sequence of ${value.length}` : 'map';
    return [kind, text.length > 100 ? `${text.slice(0, 100)}...` : text];
  }
  const elements = elementsOf(engine, value);
  const spell = (element: Element): string =>
    isFloat(value.dtype)
      ? formatNumber(element as number)
      : typeof element === 'string'
        ? toJson(element)
        : String(element);
  const first = Array.from({ length: Math.min(elements.length, MOST_SHOWN) }, (_, i) => spell(elements[i]));
  return [formatType(value), `${first.join(' ')}${elements.length > MOST_SHOWN ? ' ...' : ''}`];
}

function log(call: OperatorCall): void {
  showProgress('');
  console.error(formatCall(call));
}

export const run: Command = {
  summary: 'Run a model once, making up the inputs that are not given',
  operands: ['MODEL'],
  options: {
    ...FEED_OPTIONS,
    output: { value: 'NAME', help: "a value to compute, inner ones too (default: the model's outputs)" },
    out: { value: 'PATH', help: 'save the results to a .json file, a .npy file, or a folder of .npy files' },
    verbose: { help: 'log each operator to stderr, with its shapes and time' },
    ...DEVICE_OPTIONS,
    ...RUN_OPTIONS,
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const outputs = args.has('output') ? args.all('output') : undefined;
    const model = await openModel(args.operands[0], args, { keep: outputs });
    const engine = await defaultEngine();
    return withInputs(engine, model, args, async ({ feeds, madeUp }) => {
      const start = performance.now();
      const results = await model.run<Value>(feeds, { outputs, verbose: args.has('verbose') && log });
      const ms = performance.now() - start;
      const out = args.text('out');
      const files = out === undefined ? undefined : writeResults(engine, out, results);
      const rows = Object.entries(results).map(([name, value]) => [name, ...summarise(engine, value)]);
      const notes = [`ran in ${ms.toFixed(1)} ms`, ...(files ?? []).map((file) => `wrote ${file}`)];
      const text = paragraphs(
        printable(describeMadeUp(madeUp)),
        formatTable(rows, 'lll'),
        notes.map(printable).join('\n'),
      );
      // Spelling out large results is slow, so it is done only if they are to be printed.
      return {
        data: { outputs: args.has('json') && !files ? plainResults(engine, results) : undefined, files, madeUp, ms },
        text,
      };
    });
  },
};
