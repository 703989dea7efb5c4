// The script of the engine's worker in Node.
import { serveOnNode } from '../worker/node-serve.js';

serveOnNode();
