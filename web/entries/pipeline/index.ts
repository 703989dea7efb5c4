import { webHost } from '../../engine/web-host.js';
import { planOn } from '../../pipeline/planner.js';
import { stagesOn } from '../../pipeline/stages.js';
import { webWorkers } from '../../worker/web-workers.js';

export * from './common.js';

planOn(webHost);
stagesOn(webHost, webWorkers);
