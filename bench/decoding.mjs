// The benchmark of generating text. `npm run bench:decoding` builds first.
import { parseArgs } from 'node:util';
import { mainOnCurrentNode } from '../scripts/toolchain.mjs';
import { formatTable, updateTables } from './report/markdown.js';

const OPTIONS = {
  models: { type: 'string', default: '' },
  rounds: { type: 'string', default: '7' },
  update: { type: 'string' },
  help: { type: 'boolean' },
};

const usage = (tables) => `usage: npm run bench:decoding -- [TABLE...] [options]
  TABLE          ${tables.join(', ')} (default: all)
  --models TEXT  only the files with this in their name, such as 135M or Q4_0
  --rounds N     the turns that each runtime takes (default 7)
  --update FILE  replace the tables of this page that were measured`;

await mainOnCurrentNode(import.meta.url, async (args) => {
  // Whatever needs the installed packages is imported late, after set-up has run.
  const { TABLES } = await import('./decoding/tables.js');
  const { HOSTS } = await import('./hosts/hosts.js');
  const { ensureSmolLmGguf } = await import('../tests/generate/llama-cpp.js');
  const { values: options, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  if (options.help) return console.log(usage(Object.keys(TABLES)));
  if (positionals.some((name) => !Object.hasOwn(TABLES, name))) throw new Error(usage(Object.keys(TABLES)));

  const models = [];
  for (const size of ['135M', '360M']) {
    for (const type of ['Q4_0', 'Q4_K_M']) {
      const name = `${size} ${type}`;
      if (name.includes(options.models)) models.push({ name, size, type, file: await ensureSmolLmGguf(size, type) });
    }
  }
  if (models.length === 0) throw new Error(`no file has ${options.models} in its name`);

  for (const name of positionals.length > 0 ? positionals : Object.keys(TABLES)) {
    const hosts = {};
    const open = async (host) => (hosts[host] ??= await HOSTS[host].open());
    try {
      const table = {
        name: `decoding-${name}`,
        ...(await TABLES[name]({ open, models, rounds: Number(options.rounds) })),
      };
      console.log(`\n${name}\n\n${formatTable(table)}`);
      if (options.update) updateTables(options.update, [table]);
    } finally {
      for (const host of Object.values(hosts)) await host.close();
    }
  }
});
