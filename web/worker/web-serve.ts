import { webHost } from '../engine/web-host.js';
import { type Handlers, serve } from './serve.js';

/** Makes this worker answer calls. */
export function serveOnWeb(more?: Handlers): void {
  // Under this name it is one of the pool's threads instead, which Emscripten's script has already started.
  if (self.name?.startsWith('em-pthread')) return;
  const listen = serve(webHost, (reply, transfer) => self.postMessage(reply, { transfer }), more);
  self.onmessage = ({ data }) => listen(data);
  // A call that cannot be read cannot be answered, so the worker dies rather than leave its caller waiting.
  self.onmessageerror = () => {
    throw new Error('a message could not be read');
  };
}
