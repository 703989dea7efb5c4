import { nodeHost } from '../hosts/node.js';
import { nodeWorkers } from '../hosts/node-workers.js';
import { planOn } from './planner.js';
import { stagesOn } from './stages.js';

export * from './common.js';

planOn(nodeHost);
stagesOn(nodeHost, nodeWorkers);
