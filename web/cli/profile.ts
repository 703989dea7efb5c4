import { printable } from '../model/profile/text.js';
import type { ProfileOptions } from '../model/profile/types.js';
import type { Command } from './command.js';
import { describeMadeUp, FEED_OPTIONS, withInputs } from './feeds.js';
import { writeJson } from './files.js';
import { DEVICE_OPTIONS, defaultEngine, LOAD_OPTIONS, openModel, RUN_OPTIONS } from './loading.js';
import { paragraphs, showProgress } from './terminal.js';

export const profile: Command = {
  summary: "Show where a model's time and memory go",
  operands: ['MODEL'],
  options: {
    ...FEED_OPTIONS,
    runs: { value: 'N', help: 'runs to measure (default: 5)' },
    warmup: { value: 'N', help: 'runs before those (default: 2)' },
    by: { value: 'WHAT', help: 'a row for each operator (default) or node' },
    'by-shape': { help: 'split the rows by the shapes of their inputs' },
    filter: { value: 'TEXT', help: 'only operators and nodes whose names contain this' },
    sort: { value: 'KEY', help: 'time (default), calls, bytes, name or order' },
    limit: { value: 'N', help: 'the most rows in the table (default: 40)' },
    trace: { value: 'FILE', help: 'save the last run as a Chrome trace' },
    ...DEVICE_OPTIONS,
    ...RUN_OPTIONS,
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const options: ProfileOptions = {
      runs: args.count('runs', 1),
      warmup: args.count('warmup'),
      byShape: args.has('by-shape'),
      filter: args.text('filter'),
      sort: args.choice('sort', ['time', 'calls', 'bytes', 'name', 'order']),
      onProgress: ({ done, total }) => showProgress(`${done} of ${total} runs`),
    };
    const layout = { by: args.choice('by', ['operator', 'node']), limit: args.count('limit') ?? 40 };
    const model = await openModel(args.operands[0], args);
    return withInputs(await defaultEngine(), model, args, async ({ feeds, madeUp }) => {
      const result = await model.profile(feeds, options);
      const trace = args.text('trace');
      if (trace !== undefined) writeJson(trace, result.chromeTrace());
      const { calls, droppedCalls, ...summary } = result;
      return {
        data: { ...summary, madeUp },
        text: paragraphs(printable(describeMadeUp(madeUp)), result.table(layout)),
      };
    });
  },
};
