// The checks and ONNX's node cases, through the worker, in each browser that is installed.
import { caseNames, exclusionOf, readCase, toleranceFor } from '../onnx/cases.js';
import { BROWSERS } from './browsers.js';
import { CORE_TIMEOUT_MS, checkCore } from './core.js';

const cases = caseNames()
  .filter((name) => !exclusionOf(name))
  .map((name) => ({ ...readCase(name), tolerance: toleranceFor(name) }));

for (const [name, { found, visit }] of Object.entries(BROWSERS)) {
  (found ? test : test.skip).each([false, true])(
    `${name}, with cross-origin isolation %s`,
    async (isolated) => {
      const { binary, canShare } = await checkCore(visit, isolated, cases);
      expect(binary.endsWith('threads')).toBe(isolated && canShare);
    },
    CORE_TIMEOUT_MS,
  );
}
