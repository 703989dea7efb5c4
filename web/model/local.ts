// Models and streams in an engine on this thread.

import { WeftError } from '../base/error.js';
import { checkInteger, checkNames, checkRecord } from '../base/options.js';
import { Queue } from '../base/queue.js';
import type { GpuDevice, Value } from '../base/tensor.js';
import type { PlanOptions, PlanStep, Results, SaveOptions, StreamOptions } from '../base/types.js';
import type { Handle, Native } from '../engine/native.js';
import type { CostUnit, Description, StageRequest } from '../engine/records.js';
import { popValue } from '../engine/values.js';
import type { ModelBackend, StreamBackend } from './backend.js';
import { Graph } from './graph/graph.js';
import { Runner, type Session } from './runner.js';
import { saveModel } from './save.js';

class LocalStream extends Runner implements StreamBackend {
  readonly #handle: Handle;
  readonly #open: Set<LocalStream>;

  /** `open` holds the model's streams. */
  constructor(session: Session, handle: Handle, open: Set<LocalStream>) {
    super(session, handle);
    this.#handle = handle;
    this.#open = open.add(this);
  }

  /** Calls the engine once the runs already started have ended. */
  async #inTurn<T>(body: (native: Native) => T): Promise<T> {
    this.checkAlive();
    const { engine, queue } = this.session;
    return queue.add(() => engine.call(body));
  }

  reset(): Promise<void> {
    return this.#inTurn((native) => native.resetStream(this.#handle));
  }

  async state(): Promise<Results<Value>> {
    this.checkAlive();
    const { engine, queue, gpu } = this.session;
    const read = (): Results<Value> | undefined =>
      engine.call((native) => {
        const names = engine.check(native.streamState(this.#handle));
        return names && Object.fromEntries(names.map((name) => [name, popValue(engine)]));
      });
    return queue.add(() => (gpu ? gpu.drive(read) : (read() as Results<Value>)));
  }

  truncate(length: number): Promise<void> {
    return this.#inTurn((native) => native.truncateStream(this.#handle, checkInteger(length, 'length', 0)));
  }

  async fork(): Promise<StreamBackend> {
    const fork = new LocalStream(
      this.session,
      await this.#inTurn((native) => native.forkStream(this.#handle)),
      this.#open,
    );
    // Its model may have been disposed of while it waited.
    if (this.session.isDisposed) await fork.dispose();
    return fork;
  }

  override dispose(): Promise<void> {
    this.#open.delete(this);
    return super.dispose();
  }
}

export class LocalModel extends Runner implements ModelBackend {
  readonly description: Description;
  readonly gpuDevice?: GpuDevice;
  readonly #streams = new Set<LocalStream>();

  /** Takes over the handle of a session. */
  constructor({ host, engine, handle, files, gpu }: Omit<Session, 'inputs' | 'queue'>) {
    const description = engine.describeNew(handle, (native) => native.describeModel(handle));
    const inputs = new Map(description.inputs.map((input) => [input.name, input]));
    super({ host, engine, handle, files, gpu, inputs, queue: new Queue() });
    this.description = description;
    this.gpuDevice = gpu?.device;
    files?.retain(this);
  }

  async settledBytes(): Promise<number> {
    this.checkAlive();
    const { engine, queue } = this.session;
    return queue.add(() => engine.call((native) => native.liveBytes()));
  }

  /** Calls `use` while the engine can read the weights, which it may first have to fetch from the GPU. */
  withWeights<T>(use: () => Promise<T>): Promise<T> {
    const { queue, gpu } = this.session;
    return gpu ? queue.add(() => gpu.withWeights(use)) : use();
  }

  async graph(): Promise<Graph> {
    this.checkAlive();
    const { host, engine, handle } = this.session;
    return this.withWeights(
      async () =>
        new Graph(
          host,
          engine,
          engine.call((native) => native.editSession(handle)),
        ),
    );
  }

  async plan(options: PlanOptions): Promise<PlanStep[]> {
    const { inputs = [...this.session.inputs.keys()], outputs } = checkRecord(options, 'options');
    const { handle } = this.request([...checkNames(inputs, 'inputs')], { outputs });
    return this.session.engine.call((native) => native.describePlan(handle));
  }

  async stream(options: StreamOptions): Promise<StreamBackend> {
    this.checkAlive();
    const { carry, initial = {} } = checkRecord(options, 'options');
    checkNames(Object.values(checkRecord(carry, 'carry')), "carry's values");
    const names = Object.keys(checkRecord(initial, 'initial'));
    const { engine, handle: session } = this.session;
    const handle = engine.call((native) => {
      for (const name of names) this.pushFeed(name, initial[name], `initial "${name}"`);
      const pairs = Object.entries(carry).map(([output, input]) => ({ output, input }));
      return native.openStream(session, { carry: pairs, initial: names });
    });
    return new LocalStream(this.session, handle, this.#streams);
  }

  async costUnits(): Promise<CostUnit[]> {
    this.checkAlive();
    const { engine, handle } = this.session;
    return engine.call((native) => native.costUnits(handle));
  }

  async stage(request: StageRequest): Promise<LocalModel> {
    this.checkAlive();
    const { engine, handle: whole, gpu } = this.session;
    if (gpu) throw new WeftError('unsupported', 'a model on the GPU cannot be cut into stages');
    const handle = engine.call((native) => native.cutStage(whole, request));
    return new LocalModel({ ...this.session, handle });
  }

  async save(options: SaveOptions): Promise<Uint8Array | undefined> {
    this.checkAlive();
    const { host, engine, handle } = this.session;
    const portable = (): Handle => engine.call((native) => native.portableModel(handle));
    return this.withWeights(() => saveModel(host, engine, portable(), options));
  }

  override async dispose(): Promise<void> {
    this.session.isDisposed = true;
    await Promise.all([...[...this.#streams].map((stream) => stream.dispose()), super.dispose()]);
    this.session.files?.release(this);
  }
}
