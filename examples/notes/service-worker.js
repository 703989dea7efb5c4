// Keeps a copy of each file that the app fetches, and answers with it when the network does not.
const CACHE = 'notes';

/** What the page fetches before this worker controls it, or only on demand. */
const SHELL = ['./', 'start.js', 'manifest.json', '../style.css', '../icon.svg', '../sentences.txt'];

/**
 * @param {FetchEvent} event
 * @returns {Promise<Response>}
 */
async function networkFirst(event) {
  const cache = await caches.open(CACHE);
  const stored = () => cache.match(event.request.mode === 'navigate' ? './' : event.request);
  try {
    const response = await fetch(event.request);
    if (response.status >= 500) return (await stored()) ?? response;
    if (response.ok) event.waitUntil(cache.put(event.request, response.clone()));
    return response;
  } catch {
    return (await stored()) ?? Response.error();
  }
}

addEventListener('install', (event) => event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(SHELL))));

addEventListener('activate', (event) => event.waitUntil(clients.claim()));

addEventListener('fetch', (event) => {
  // weftnn's `cache` option keeps the model.
  if (event.request.method === 'GET' && !event.request.url.endsWith('.onnx')) event.respondWith(networkFirst(event));
});
