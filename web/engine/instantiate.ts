// Starts a compiled binary through its Emscripten script.

export const PAGES_PER_MIB = 16;

interface Settings {
  wasmMemory: WebAssembly.Memory;
  mainScriptUrlOrBlob?: string;
  /** Called on the web when a thread of the pool could not start. */
  onThreadRefused?(): void;
}

/** The default export of a script. It gives the binary's bound functions. */
export type Factory<Functions> = (
  settings: Settings & {
    instantiateWasm(
      imports: WebAssembly.Imports,
      done: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
    ): void;
  },
) => Promise<Functions>;

export function instantiate<Functions>(
  factory: Factory<Functions>,
  module: WebAssembly.Module,
  settings: Settings,
): Promise<Functions> {
  return new Promise((resolve, reject) => {
    factory({
      ...settings,
      instantiateWasm(imports, done) {
        WebAssembly.instantiate(module, imports)
          .then((instance) => done(instance, module))
          .catch(reject);
      },
    }).then(resolve, reject);
  });
}
