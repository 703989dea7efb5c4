// Starts the app only once the service worker sees its requests, so that one visit stores all that it needs: of the
// four engine binaries, just the one that this browser uses.
try {
  const registration = await navigator.serviceWorker.register('service-worker.js');
  if (!registration.active) {
    await new Promise((resolve) => {
      navigator.serviceWorker.addEventListener('controllerchange', resolve);
      const worker = registration.installing ?? registration.waiting;
      worker.addEventListener('statechange', () => worker.state === 'redundant' && resolve());
    });
  }
} catch (error) {
  console.warn('Without a service worker, this page needs its server.', error);
}
await import('./main.js');
