import { webFileHost } from '../io/hosts/web.js';
import { configuredWorkerUrl, type Host, type WorkerSetting, wasmLocation } from './host.js';
import createEngine from './web.js';
import createThreadedEngine from './web-threads.js';

// If a thread has not come up by then, the others do its share.
const THREAD_WAIT_MS = 2000;

function isForeign(url: string): boolean {
  return /^https?:/.test(url) && new URL(url).origin !== globalThis.location?.origin;
}

const trampolines = new Map<string, string>();

/** A worker's script must be of the page's origin, but may import from another. */
function trampoline(url: string): string {
  const script = `import ${JSON.stringify(url)};`;
  if (!trampolines.has(url)) trampolines.set(url, URL.createObjectURL(new Blob([script], { type: 'text/javascript' })));
  return trampolines.get(url) as string;
}

/** @internal A worker's script, if it is not the one that a bundler would find. `entry` is its place in dist/entries. */
export function workerScript(setting: WorkerSetting, entry: string): string | undefined {
  const configured = configuredWorkerUrl(webHost, setting);
  if (configured !== undefined) return isForeign(configured) ? trampoline(configured) : configured;
  // Through a variable, so that bundlers do not take the script for an asset.
  const here = import.meta.url;
  return isForeign(here) ? trampoline(new URL(`../entries/${entry}`, here).href) : undefined;
}

export const webHost: Host = {
  ...webFileHost,

  // WebKitGTK may be isolated and yet not share.
  canUseThreads: () =>
    globalThis.crossOriginIsolated === true && typeof SharedArrayBuffer === 'function' && typeof Worker === 'function',

  cores: () => globalThis.navigator?.hardwareConcurrency || 1,

  // Both are imported statically: a service worker has no import(), and some bundlers refuse it in any worker.
  importScript: async (threads) => (threads ? createThreadedEngine : createEngine),

  workerScript: () => workerScript('workerUrl', 'worker.js'),

  async compile(binary) {
    const response = await fetch(wasmLocation(binary));
    if (!response.ok)
      throw new Error(`${response.url} gave HTTP ${response.status}; say where it is with configure({ wasmUrl })`);
    const streams = response.headers.get('content-type') === 'application/wasm';
    return streams ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer());
  },

  async awaitThreads(ready) {
    const deadline = performance.now() + THREAD_WAIT_MS;
    while (!ready() && performance.now() < deadline) await new Promise((resolve) => setTimeout(resolve, 2));
  },

  findWebGpu: async () =>
    globalThis.navigator?.gpu ?? 'there is no navigator.gpu: the browser lacks it, or the page is not secure',

  // A timer would be delayed by 4 ms, or by a second in a hidden tab.
  nextTask() {
    return new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => {
        port1.close();
        resolve();
      };
      port2.postMessage(0);
    });
  },
};
