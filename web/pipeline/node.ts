import { nodeHost } from '../hosts/node.js';
import { planOn } from './planner.js';

export * from './common.js';

planOn(nodeHost);
