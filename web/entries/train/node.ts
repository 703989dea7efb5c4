export { importModel, init } from '../ops/node.js';
export * from './common.js';
