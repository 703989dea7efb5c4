export default {
  roots: ['<rootDir>/tests'],
  testMatch: ['**/*.test.js'],
  transform: {},
  // Only a guard against hangs: no test may depend on the machine's speed.
  testTimeout: 120_000,
  // Jest otherwise lists every test when it runs a single file, and one file has 1,765.
  verbose: false,
};
