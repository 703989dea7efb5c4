// A saved model gives the same results as the model that was saved.
import { caseNames, exclusionOf, readCase } from '../onnx/cases.js';
import { expectClose } from '../support/compare.js';
import { inContext, runWeft } from '../support/oracle.js';
import { FORMATS, withModel } from './support.js';

const names = caseNames().filter((name) => !exclusionOf(name));

test.each(names)('%s', async (name) => {
  const { bytes, feeds } = readCase(name);
  for (const optimize of [false, true]) {
    await withModel(bytes, { optimize }, async (model) => {
      const expected = await model.run(feeds);
      for (const format of FORMATS) {
        await inContext(`${format}, optimize: ${optimize}`, async () => {
          const actual = await runWeft(await model.save({ format }), feeds, { optimize });
          expectClose(actual, expected, optimize ? {} : { rtol: 0, atol: 0 });
        });
      }
    });
  }
});
