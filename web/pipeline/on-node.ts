// Makes the functions of this folder work in Node.
import { nodeHost } from '../engine/node-host.js';
import { nodeWorkers } from '../worker/node-workers.js';
import { planOn } from './planner.js';
import { stagesOn } from './stages.js';

planOn(nodeHost);
stagesOn(nodeHost, nodeWorkers);
