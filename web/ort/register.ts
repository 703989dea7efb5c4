// `node --import weftnn/ort/register app.js` gives weftnn/ort to whatever imports or requires onnxruntime.
import Module from 'node:module';
import { isOnnxRuntime, resolve } from './redirect.js';

const modules = Module as typeof Module & { registerHooks?(hooks: { resolve: typeof resolve }): void };

if (modules.registerHooks) {
  modules.registerHooks({ resolve });
} else {
  // Before Node 22.15 hooks do not see `require`, which may not be able to load an ES module either.
  Module.register('./redirect.js', import.meta.url);
  const ort = await import('./node.js');
  const original = Module.prototype.require;
  Module.prototype.require = function (this: Module, id: string) {
    return isOnnxRuntime(id) ? ort : original.call(this, id);
  } as typeof original;
}
