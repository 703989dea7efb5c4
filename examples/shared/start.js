// Starts a page's main.js only once the service worker sees its requests, so that one visit stores all that it needs: of
// the engine's binaries, just the one that this browser uses.
import { element, Status } from './page.js';

async function awaitServiceWorker() {
  const registration = await navigator.serviceWorker.register(new URL('../service-worker.js', import.meta.url));
  if (registration.active) return;
  await new Promise((resolve) => {
    navigator.serviceWorker.addEventListener('controllerchange', resolve);
    const worker = registration.installing ?? registration.waiting;
    worker.addEventListener('statechange', () => worker.state === 'redundant' && resolve());
  });
}

/** Fetches again what came before the service worker, and the links to what the page will only need later. */
function storeShell() {
  const urls = Array.from(document.querySelectorAll('link, script'), ({ href, src }) => href ?? src);
  return Promise.allSettled([location.href, new URL('page.js', import.meta.url), ...urls].map((url) => fetch(url)));
}

try {
  // Registering again would wait for a server that may never answer.
  if (!navigator.serviceWorker.controller) await awaitServiceWorker();
  storeShell();
} catch (error) {
  console.warn('Without a service worker, this page needs its server.', error);
}

try {
  await import(new URL('main.js', location.href));
  dispatchEvent(new Event('started'));
} catch (error) {
  // A browser never asks again for a module that failed, and a button would wait for the page to start.
  const status = new Status('status');
  status.fail(new Error(`This page did not load: ${error.message}`));
  status.line.append(' ', element('a', { className: 'target', href: location.href }, 'Retry'));
}
