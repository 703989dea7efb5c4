// The script of a generator's worker in Node.
import { GENERATOR_METHODS } from '../../generate/serve.js';
import { serveOnNode } from '../../worker/node-serve.js';

serveOnNode(GENERATOR_METHODS);
