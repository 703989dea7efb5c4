import '../../pipeline/on-web.js';

export * from './common.js';
