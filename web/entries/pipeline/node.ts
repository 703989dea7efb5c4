import { nodeHost } from '../../engine/node-host.js';
import { planOn } from '../../pipeline/planner.js';
import { stagesOn } from '../../pipeline/stages.js';
import { nodeWorkers } from '../../worker/node-workers.js';

export * from './common.js';

planOn(nodeHost);
stagesOn(nodeHost, nodeWorkers);
