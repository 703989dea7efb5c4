// The pages start, work and go offline in the browsers that Playwright cannot drive.
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { serveExamples } from '../../scripts/examples/serve-examples.mjs';
import { gguf } from '../generate/tiny.js';
import { BROWSERS } from '../hosts/browsers.js';
import { ISOLATION } from '../support/browser.js';

const PAGES = ['notes', 'classify', 'digits', 'playground', 'chat'];

for (const name of ['Firefox', 'WebKit']) {
  (BROWSERS[name].found ? test : test.skip)(
    name,
    async () => {
      const finished = Promise.withResolvers();
      let isOffline = false;
      const routes = {
        '': () => ['text/html', '<!doctype html><body><script type="module" src="drive.js"></script>'],
        'drive.js': () => ['text/javascript', readFileSync(new URL('drive.js', import.meta.url))],
        'tiny.gguf': () => ['application/octet-stream', gguf()],
        offline() {
          isOffline = true;
        },
        results: (request) => text(request).then(JSON.parse).then(finished.resolve),
      };
      const answer = async (route, request, response) => {
        const [type = 'text/plain', body] = (await route(request)) ?? [];
        response.writeHead(200, { ...ISOLATION, 'Content-Type': type }).end(body);
      };
      const server = await serveExamples(0, (request, response) => {
        const route = routes[request.url.match(/^\/drive\/(.*)/)?.[1]];
        return route ? answer(route, request, response) : isOffline && request.socket.destroy();
      });
      const close = await BROWSERS[name].visit(`${server.url}drive/`);
      const results = await finished.promise;
      await close();
      await server.close();
      const all = ['online', 'offline'].flatMap((state) => PAGES.map((page) => [`${page} ${state}`, 'works']));
      expect(results).toEqual(Object.fromEntries(all));
    },
    900_000,
  );
}
