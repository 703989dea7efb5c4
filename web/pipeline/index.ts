import { webHost } from '../hosts/web.js';
import { webWorkers } from '../hosts/web-workers.js';
import { planOn } from './planner.js';
import { stagesOn } from './stages.js';

export * from './common.js';

planOn(webHost);
stagesOn(webHost, webWorkers);
