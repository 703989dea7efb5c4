// The script of a generator's worker on the web.
import { GENERATOR_METHODS } from '../../generate/serve.js';
import { serveOnWeb } from '../../worker/web-serve.js';

serveOnWeb(GENERATOR_METHODS);
