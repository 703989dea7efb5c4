// Makes the functions of this folder work on the web.
import { webHost } from '../engine/web-host.js';
import { webWorkers } from '../worker/web-workers.js';
import { planOn } from './planner.js';
import { stagesOn } from './stages.js';

planOn(webHost);
stagesOn(webHost, webWorkers);
