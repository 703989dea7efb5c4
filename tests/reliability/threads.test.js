import { build, withModel } from '../passes/expressions.js';
import { expectClose } from '../support/compare.js';
import { kernelCases } from '../support/kernel-cases.js';
import { inContext } from '../support/oracle.js';

// Tall enough that each count splits the work in other places.
test.each(kernelCases(13).map((row) => row.slice(0, 3)))(
  '%s: any thread count gives the same bits',
  async (_, feeds, results) => {
    const { bytes } = build(results, feeds, { feeds });
    const on = (threads) => withModel(bytes, { threads }, (loaded) => loaded.run(feeds));
    const expected = await on(1);
    for (const threads of [2, 3, 5]) {
      await inContext(`${threads} threads`, async () => expectClose(await on(threads), expected, { rtol: 0, atol: 0 }));
    }
  },
);
