export { importModel, init } from '../ops/index.js';
export * from './common.js';
