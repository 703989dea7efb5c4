/** A number by which the engine knows one of its objects. Zero is none. */
export type Handle = number;

/** The functions of bindings/. After each, Engine.check() must be called. */
export interface Native {
  errorField(field: 0 | 1 | 2): string;
  mailboxAddress(): number;
  abortFlagAddress(): number;
  release(handle: Handle): void;
  liveBytes(): number;
  peakBytes(): number;
  resetPeak(): void;
  startThreads(threads: number): void;
  threadsRunning(): number;
  listOperators(): string;

  pushTensor(): number;
  unpackTop(): void;
  addString(text: string): void;
  pushStrings(): void;
  pushNone(): void;
  pushSequence(count: number): void;
  pushMap(): void;
  pop(): void;
  /** With a space before it. */
  poppedString(index: number): string;
  clearValues(): void;
  holdTop(): Handle;
  pushHeld(value: Handle): void;

  /** These two return the number of outputs. */
  applyOperator(operator: Handle, inputs: number): number;
  callFunction(fn: Handle, inputs: number, donated: number): number;
  askFunctions(request: string): string;
  differentiate(request: string): string;

  makeTrainer(settings: string): Handle;
  /** These three return how many values they leave on the stack. */
  stepTrainer(trainer: Handle, fn: Handle, batchCount: number): number;
  trainerValues(trainer: Handle, first: number, count: number): number;
  restoreTrainer(trainer: Handle, model: Handle): number;
  trainerCheckpoint(trainer: Handle): Handle;

  openFile(
    read: (location: string, offset: number, address: number, length: number) => boolean,
    size: number,
    defers: boolean,
  ): Handle;
  externalData(file: Handle): string;
  finishFile(file: Handle): Handle;
  loadModel(model: Handle, options: string): Handle;
  describeModel(session: Handle): string;
  costUnits(session: Handle): string;
  cutStage(session: Handle, request: string): Handle;

  portableModel(session: Handle): Handle;
  narrowModel(model: Handle, dtype: string): string;
  saveModel(model: Handle, format: string, write: (address: number, length: number) => boolean): void;
  openGraph(session: Handle, name: string): Handle;
  callGraph(graph: Handle, request: string): string;
  makeObserver(listen: (call: string) => boolean): Handle;
  readFeeds(file: Uint8Array, name: string, types: string): string;
  castTop(dtype: number): void;

  makeRequest(session: Handle, stream: Handle, names: string): Handle;
  requestOutputs(request: Handle, stream: Handle): string;
  describePlan(request: Handle): string;
  startRun(request: Handle, feedCount: number, threads: number, stream: Handle, observer: Handle): Handle;
  runAtOnce(request: Handle, feedCount: number, threads: number, stream: Handle, observer: Handle): void;
  advanceRun(run: Handle, budgetMs: number): boolean;
  openStream(session: Handle, names: string): Handle;
  resetStream(stream: Handle): void;
}

/** The fields of the engine's Mailbox, as indices into a Float64Array. */
export const MAILBOX = { failed: 0, kind: 1, dtype: 2, address: 3, bytes: 4, rank: 5, dims: 6 } as const;
export const MAX_RANK = 12;
export const MAX_THREADS = 32;

/** @internal */
export type EngineFactory = (settings: {
  wasmMemory: WebAssembly.Memory;
  mainScriptUrlOrBlob?: string;
  instantiateWasm(
    imports: WebAssembly.Imports,
    done: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
  ): void;
}) => Promise<Native>;
