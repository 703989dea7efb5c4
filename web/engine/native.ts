import type { NarrowedWeight, PlanStep } from '../base/types.js';
import type { Factory } from './instantiate.js';
import type * as records from './records.js';
import type { Handle, Ref } from './records.js';
import type { TextCodec } from './text.js';
import type { TypeJson } from './types.js';

export type { Handle };

/** The functions of bindings/. After each, Engine.check() must be called. */
export interface Native {
  setTextCodec(codec: TextCodec): void;
  lastFailure(): records.Failure;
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
  poppedString(index: number): string;
  clearValues(): void;
  holdTop(): Handle;
  pushHeld(value: Handle): void;
  typeOfHeld(value: Handle): TypeJson;

  configureEager(threads: number, seed: number | undefined): void;
  isView(op: string): boolean;
  usualOutputs(op: string): number;
  makeOperator(op: string, attributes: records.AttributeChange[], outputs: number): Handle;
  /** These two return the number of outputs. */
  applyOperator(operator: Handle, inputs: number): number;
  callFunction(fn: Handle, inputs: number, donated: Handle[] | undefined): number;
  functionTypes(fn: Handle): { inputs: TypeJson[]; outputs: TypeJson[] };
  sameFunction(fn: Handle, other: Handle): boolean;
  portableFunction(fn: Handle, names: readonly string[]): Handle;
  differentiate(fn: Handle, request: records.GradientRequest): records.Gradients;

  beginTrace(name: string): Handle;
  traceInput(trace: Handle, typeJson: string): records.TracedValue;
  traceConstant(trace: Handle): number;
  traceNode(trace: Handle, node: records.TracedNode): records.TracedValue[];
  finishTrace(trace: Handle, outputs: number[]): Handle;

  importModel(model: Handle): Handle;
  describeImport(imported: Handle): records.ImportDescription;
  pushWeights(imported: Handle): number;
  bindImport(imported: Handle, names: string[]): Handle;
  withWeights(imported: Handle, names: string[]): Handle;

  /** The bytes of the adapter's config, and then of its weights, are on the stack. */
  applyAdapter(model: Handle, merges: boolean): void;
  addAdapter(imported: Handle, settings: records.AdapterSettings): records.NewAdapter;
  /** Takes the matrices from the stack, and leaves the two files there. */
  writeAdapter(adapter: Handle, isDecoder: boolean, baseModel: string): void;

  makeTrainer(settings: records.TrainerSettings): Handle;
  /** These two return how many values they leave on the stack. */
  stepTrainer(trainer: Handle, fn: Handle, batchCount: number, learningRate: number): number;
  trainerValues(trainer: Handle, first: number, count: number): number;
  beginStep(trainer: Handle, learningRate: number, batches: number): Handle;
  /** Returns a run. */
  startBatch(step: Handle, fn: Handle, batchCount: number): Handle;
  /** Returns the number of steps. */
  restoreTrainer(trainer: Handle, model: Handle): number;
  trainerCheckpoint(trainer: Handle): Handle;

  openFile(
    read: (location: string, offset: number, address: number, length: number) => boolean,
    settings: records.FileSettings,
  ): Handle;
  externalData(file: Handle): records.ExternalData[];
  hasCompanions(file: Handle): boolean;
  nextPart(file: Handle): records.Part | undefined;
  /** Without a size, the part does not exist. */
  readPart(file: Handle, size: number | undefined): void;
  finishFile(file: Handle): Handle;
  takeProperty(model: Handle, key: string): string | undefined;
  setProperty(model: Handle, key: string, text: string): void;
  loadModel(model: Handle, settings: records.LoadSettings): Handle;
  describeModel(session: Handle): records.Description;
  costUnits(session: Handle): records.CostUnit[];
  cutStage(session: Handle, request: records.StageRequest): Handle;

  portableModel(session: Handle): Handle;
  narrowModel(
    model: Handle,
    request: records.NarrowingRequest,
    goesOn: (done: number, total: number) => boolean,
  ): NarrowedWeight[];
  saveModel(model: Handle, format: string, write: (address: number, length: number) => boolean): void;
  makeObserver(listen: (call: records.ObservedCall) => boolean): Handle;
  /** Returns the names of the values that it leaves on the stack. */
  readFeeds(file: Uint8Array, name: string, inputs: readonly records.FeedType[]): string[];
  castTop(dtype: number): void;

  createGraph(name: string): Handle;
  editSession(session: Handle): Handle;
  editModel(model: Handle): Handle;
  editSubgraph(graph: Handle, node: Ref, attribute: string): Handle;
  snapshotGraph(graph: Handle): Handle;
  graphInputs(graph: Handle): records.PortRecord[];
  graphOutputs(graph: Handle): records.PortRecord[];
  graphCaptures(graph: Handle): (number | null)[];
  parameterCount(graph: Handle): number;
  nodeIds(graph: Handle): number[];
  valueIds(graph: Handle): number[];
  hasNode(graph: Handle, node: Ref): boolean;
  hasValue(graph: Handle, value: Ref): boolean;
  readNode(graph: Handle, node: Ref): records.NodeRecord;
  readValue(graph: Handle, value: Ref): records.ValueRecord;
  typeOfValue(graph: Handle, value: Ref): TypeJson;
  pushConstant(graph: Handle, value: Ref): void;
  addValue(graph: Handle, name: string, typeJson: string): number;
  addConstant(graph: Handle, name: string): number;
  setConstant(graph: Handle, value: Ref): void;
  addNode(graph: Handle, node: records.NewNode): number;
  updateNode(graph: Handle, node: Ref, changes: records.NodeChanges): void;
  removeNode(graph: Handle, node: Ref): void;
  removeValue(graph: Handle, value: Ref): void;
  replaceInput(graph: Handle, node: Ref, index: number, value: Ref | null): void;
  replaceUses(graph: Handle, from: Ref, to: Ref): void;
  setType(graph: Handle, value: Ref, typeJson: string): void;
  setInputs(graph: Handle, ports: records.PortRecord<Ref>[]): void;
  setOutputs(graph: Handle, ports: records.PortRecord<Ref>[]): void;
  setCaptures(graph: Handle, values: (Ref | null)[]): void;

  makeRequest(session: Handle, stream: Handle, names: records.RequestNames): Handle;
  requestOutputs(request: Handle, stream: Handle): string[];
  describePlan(request: Handle): PlanStep[];
  /** The copier is called during runs, with outputs that are ready. It must not throw. */
  setEarlyCopier(copier: (index: number, dtype: number, address: number, bytes: number) => void): void;
  startRun(request: Handle, feedCount: number, threads: number, stream: Handle, observer: Handle): Handle;
  runAtOnce(request: Handle, feedCount: number, threads: number, stream: Handle, observer: Handle): void;
  advanceRun(run: Handle, budgetMs: number): boolean;
  openStream(session: Handle, names: records.StreamNames): Handle;
  resetStream(stream: Handle): void;
  /** Returns the names of the values that it leaves on the stack, or nothing if it must first wait for the GPU. */
  streamState(stream: Handle): string[] | undefined;
  truncateStream(stream: Handle, length: number): void;
  forkStream(stream: Handle): Handle;

  /** The host is a Context of web/gpu. */
  makeGpu(host: object, mostBytes: number, isSoftware: boolean): Handle;
  resumeGpu(gpu: Handle, busyMs: number): void;
  recoverGpu(gpu: Handle): void;
  fetchWeights(gpu: Handle): void;
  forgetFetched(gpu: Handle): void;
  /** Returns the buffer to fill. */
  pushGpuTensor(gpu: Handle): number;
  /** The buffer of the tensor that was last popped, which is on the GPU. */
  poppedBuffer(): number;
  keepOnGpu(run: Handle, output: number): void;

  adaptDecoder(model: Handle, cacheType: string): void;
  openDecoder(session: Handle, settings: records.DecoderSettings): Handle;
  /** Returns how many of the tokens are in the KV cache already. */
  startPrompt(decoder: Handle, tokens: readonly number[]): number;
  /** If `sampler` is not zero, the next `sampleToken` must use it, with no mask. */
  appendToken(decoder: Handle, token: number, sampler: Handle): void;
  startScoring(decoder: Handle, tokens: readonly number[]): void;
  /** Returns whether all the tokens have been read. */
  advanceDecoder(decoder: Handle, budgetMs: number): boolean;
  decoderScores(decoder: Handle): records.Scores;
  makeSampler(settings: records.SamplerSettings): Handle;
  /** If `isMasked`, a bit for each token that may be chosen is on the stack, as uint8. */
  sampleToken(sampler: Handle, decoder: Handle, isMasked: boolean): number;
}

/** The fields of the engine's Mailbox, as indices into a Float64Array. */
export const MAILBOX = { failed: 0, kind: 1, dtype: 2, address: 3, bytes: 4, rank: 5, dims: 6 } as const;
export const MAX_RANK = 12;
export const MAX_THREADS = 32;

/** @internal */
export type EngineFactory = Factory<Native>;
