// The four engine binaries agree on every family of kernels.
import { build } from './passes/expressions.js';
import { expectClose, expectCloseToScale } from './support/compare.js';
import { kernelCases } from './support/kernel-cases.js';
import { inContext, runWeft } from './support/oracle.js';

test.each(kernelCases().map(([name, feeds, results, tolerance = 2e-5]) => [name, feeds, results, tolerance]))(
  '%s',
  async (_, feeds, results, tolerance) => {
    const { bytes } = build(results, feeds, { feeds });
    const on = (binary) => runWeft(bytes, feeds, { binary, threads: 2 });
    const [plain, relaxed] = [await on('plain'), await on('relaxed')];
    await inContext('relaxed', () => expectCloseToScale(relaxed, plain, tolerance));
    await inContext('plain-threads', async () => expectClose(await on('plain-threads'), plain, { rtol: 0, atol: 0 }));
    await inContext('relaxed-threads', async () =>
      expectClose(await on('relaxed-threads'), relaxed, { rtol: 0, atol: 0 }),
    );
  },
);
