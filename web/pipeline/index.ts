import { webHost } from '../hosts/web.js';
import { planOn } from './planner.js';

export * from './common.js';

planOn(webHost);
