// Keeps a copy of each file that the pages fetch, and answers with it when the network fails or keeps silent.
const CACHE = 'examples';
const PATIENCE_MS = 2000;
// weftnn's `cache` option keeps these.
const MODEL_FILE = /\.(onnx|weft|gguf|safetensors)$/;

/** The server has let a request wait, and has answered none since. The next ones then do not wait for it. */
let isSilent = false;

/**
 * @param {FetchEvent} event
 * @returns {Promise<Response>}
 */
async function networkFirst(event) {
  const { request } = event;
  const cache = await caches.open(CACHE);
  const stored = await cache.match(request, { ignoreSearch: true, ignoreVary: true });
  const fetching = fetch(request).then((response) => {
    isSilent = false;
    // With a full disk the page still works, online.
    if (response.status === 200) event.waitUntil(cache.put(request, response.clone()).catch(() => {}));
    return response;
  });
  if (!stored) return fetching;
  let timer;
  const silence = new Promise((resolve) => {
    timer = setTimeout(resolve, isSilent ? 0 : PATIENCE_MS);
  }).then(() => {
    isSilent = true;
  });
  const response = await Promise.race([fetching.catch(() => {}), silence]);
  clearTimeout(timer);
  return response && response.status < 500 ? response : stored;
}

addEventListener('install', () => skipWaiting());

addEventListener('activate', (event) => event.waitUntil(clients.claim()));

addEventListener('fetch', (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (origin !== location.origin) return;
  if (MODEL_FILE.test(pathname)) {
    // A request that fails at once has weftnn take its copy at once.
    if (isSilent) event.respondWith(Response.error());
  } else if (event.request.method === 'GET') {
    event.respondWith(networkFirst(event));
  }
});
