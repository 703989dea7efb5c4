import { caseNames, checkCase, exclusionOf } from './cases.js';

const names = caseNames();

test('the suite is whole, and at least 1,715 of its cases are held to their recorded outputs', () => {
  expect(names).toHaveLength(1765);
  expect(names.filter((name) => !exclusionOf(name)).length).toBeGreaterThanOrEqual(1715);
});

test.each(names)('%s', (name) => checkCase(name));
