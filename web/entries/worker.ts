// The script of the engine's worker on the web.
import { serveOnWeb } from '../worker/web-serve.js';

serveOnWeb();
