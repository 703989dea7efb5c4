// The script of the engine's worker on the web.
import { webHost } from '../engine/web-host.js';
import { serve } from '../worker/serve.js';

// Under this name it is one of the pool's threads instead, which Emscripten's script has already started.
if (!self.name?.startsWith('em-pthread')) {
  const listen = serve(webHost, (reply, transfer) => self.postMessage(reply, { transfer }));
  self.onmessage = ({ data }) => listen(data);
  // A call that cannot be read cannot be answered, so the worker dies rather than leave its caller waiting.
  self.onmessageerror = () => {
    throw new Error('a message could not be read');
  };
}
