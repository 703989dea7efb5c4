// `node --import weftnn/ort/register app.js`, or Bun's `--preload`, gives weftnn/ort to whatever imports or requires
// onnxruntime.
import Module from 'node:module';
import { isOnnxRuntime, resolve, SPECIFIERS } from './redirect.js';

interface BunPluginBuilder {
  module(specifier: string, load: () => { exports: object; loader: 'object' }): void;
}

declare const Bun: { plugin(plugin: { name: string; setup(builder: BunPluginBuilder): void }): void };

const modules = Module as typeof Module & { registerHooks?(hooks: { resolve: typeof resolve }): void };

if (process.versions.bun) {
  // Bun's resolve hooks do not see the bare name of a package, so each name becomes a virtual module.
  const ort = await import('./node.js');
  Bun.plugin({
    name: 'weftnn/ort',
    setup(builder) {
      for (const specifier of SPECIFIERS) builder.module(specifier, () => ({ exports: { ...ort }, loader: 'object' }));
    },
  });
} else if (modules.registerHooks) {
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
