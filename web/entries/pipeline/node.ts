import '../../pipeline/on-node.js';

export * from './common.js';
