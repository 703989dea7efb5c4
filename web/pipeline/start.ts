// Gives each stage of a pipeline its workers, and joins those to each other.

import { describe, invalid, WeftError } from '../base/error.js';
import { checkInteger, checkNames, checkRecord, checkSignal } from '../base/options.js';
import { abortable } from '../base/queue.js';
import type { LoadOptions, ModelSource, ValueInfo } from '../base/types.js';
import type { Host } from '../engine/host.js';
import type { Description } from '../engine/records.js';
import { fileOfChunks } from '../io/files/file.js';
import { sourceOfFile } from '../io/files/source.js';
import type { ModelBackend } from '../model/backend.js';
import { Model } from '../model/model.js';
import { Connection } from '../worker/connection.js';
import type { Workers } from '../worker/protocol.js';
import type { Wiring } from '../worker/relay.js';
import { loadInWorker, type RemoteModel } from '../worker/remote.js';
import { checkCount } from './check.js';
import { blameStage, Pipeline, type PipelineOptions } from './pipeline.js';
import { recipes } from './split.js';

// Where bindings/stages.cpp says what a stage is.
const STAGE_KEY = 'weftnn.stage';
const DEFAULT_DEPTH = 2;

/** The stage's place among those of its model, and which outputs of that model it gives. */
interface StageNote {
  index: number;
  count: number;
  replicas: number;
  outputs: string[];
}

function noteOf({ metadata }: Pick<Description, 'metadata'>): StageNote | undefined {
  const text = metadata.properties[STAGE_KEY];
  try {
    const note = text === undefined ? undefined : JSON.parse(text);
    if (note !== undefined) checkNames(note.outputs, 'outputs');
    return note;
  } catch (cause) {
    throw new WeftError('invalid-model', `its metadata "${STAGE_KEY}" is damaged`, { cause });
  }
}

async function savedFile(model: ModelBackend): Promise<ModelSource> {
  // In pieces, as hosts limit the size of one buffer.
  const pieces: Uint8Array[] = [];
  await model.save({ to: new WritableStream({ write: (piece) => void pieces.push(piece) }) });
  return sourceOfFile(fileOfChunks(pieces));
}

const namesOf = (values: readonly ValueInfo[]): string[] => values.map(({ name }) => name);

/** Which values enter and leave the pipeline, and which each stage must pass on. */
function route(
  stages: Description[],
  wanted?: readonly string[],
): { inputs: ValueInfo[]; outputs: ValueInfo[]; passes: string[][] } {
  const notes = stages.map(noteOf);
  const inputs = new Map<string, ValueInfo>();
  const made = new Map<string, ValueInfo>();
  const unread = new Set<string>();
  stages.forEach((stage, index) => {
    const [before, note] = [notes[index - 1], notes[index]];
    if (note && before && before.count === note.count && note.index !== (before.index + 1) % note.count) {
      throw invalid(`stage ${index} is stage ${note.index} of its model, but follows stage ${before.index}`);
    }
    for (const input of stage.inputs) {
      unread.delete(input.name);
      if (!made.has(input.name)) inputs.set(input.name, input);
    }
    for (const output of stage.outputs) {
      made.set(output.name, output);
      unread.add(output.name);
    }
  });
  const results = new Set(wanted ?? [...notes.flatMap((note) => note?.outputs ?? []), ...unread]);
  const outputs = [...results].map((name) => {
    if (!made.has(name)) throw invalid(`outputs: no stage gives "${name}"`);
    return made.get(name) as ValueInfo;
  });
  const passes = stages.map((_, index) => [...results, ...stages.slice(index + 1).flatMap((s) => namesOf(s.inputs))]);
  return { inputs: [...inputs.values()], outputs, passes };
}

/** Any replica of a stage may send to any of the next. */
function wire(replicas: RemoteModel[][], passes: string[][]): Promise<unknown> {
  const wirings = replicas.map((stage, index) =>
    stage.map(
      ({ description }): Wiring => ({
        before: [],
        after: [],
        reads: namesOf(description.inputs),
        passes: passes[index],
      }),
    ),
  );
  wirings.forEach((senders, index) => {
    for (const sender of senders) {
      for (const receiver of wirings[index + 1] ?? []) {
        const { port1, port2 } = new MessageChannel();
        sender.after.push(port1);
        receiver.before.push(port2);
      }
    }
  });
  return Promise.all(
    replicas.flatMap((stage, index) =>
      stage.map((model, replica) => {
        const wiring = wirings[index][replica];
        const { result } = model.call('wire', [wiring], { ports: [...wiring.before, ...wiring.after] });
        return result.catch((error) => Promise.reject(blameStage(error, index)));
      }),
    ),
  );
}

export async function startPipeline(
  host: Host,
  workers: Workers,
  stages: readonly (Model | ModelSource)[],
  options: PipelineOptions = {},
): Promise<Pipeline> {
  const { replicas: counts, depth = DEFAULT_DEPTH, outputs, ...loading } = checkRecord(options, 'options');
  const { signal, seed } = loading;
  if (!Array.isArray(stages) || stages.length === 0) {
    throw invalid(`stages is ${describe(stages)}: expected an array of models or their files`);
  }
  if (counts !== undefined && !(Array.isArray(counts) && counts.length === stages.length)) {
    throw invalid(
      `replicas is ${describe(counts)}: expected an array with a count for each of ${stages.length} stages`,
    );
  }
  checkCount(depth, 'depth');
  if (seed !== undefined) checkInteger(seed, 'seed', 0);
  if (outputs !== undefined) checkNames(outputs, 'outputs');
  checkSignal(signal);

  const connections: Connection[] = [];
  const stop = (): Promise<unknown> =>
    Promise.all(connections.map((connection) => connection.end('it was not needed')));
  let failed = false;

  const startStage = async (stage: Model | ModelSource, index: number): Promise<RemoteModel[]> => {
    const recipe = stage instanceof Model ? recipes.get(stage) : undefined;
    const source = recipe?.source ?? (stage instanceof Model ? await savedFile(Model.backendOf(stage)) : stage);
    const startReplica = async (replica: number): Promise<RemoteModel> => {
      if (failed) throw new WeftError('disposed', 'the pipeline did not start');
      const connection = Connection.start(workers);
      connections.push(connection);
      // Threads are shared out once the number of workers is known. A recipe adds the stage's index to the seed itself.
      const own: LoadOptions = { ...loading, ...recipe?.options, threads: 1, deferred: recipe !== undefined };
      if (seed !== undefined) own.seed = seed + replica * stages.length + (recipe ? 0 : index);
      const model = await loadInWorker(host, () => connection, source, own);
      return recipe ? model.stage(recipe.request).finally(() => model.dispose()) : model;
    };
    const first = await startReplica(0);
    const count = checkCount(counts?.[index] ?? noteOf(first.description)?.replicas ?? 1, 'replicas');
    return [first, ...(await Promise.all(Array.from({ length: count - 1 }, (_, i) => startReplica(i + 1))))];
  };

  const starting = (async () => {
    const replicas = await Promise.all(
      Array.from(stages, (stage, index) =>
        startStage(stage, index).catch((error) => Promise.reject(blameStage(error, index))),
      ),
    );
    const { passes, ...ports } = route(
      replicas.map(([{ description }]) => description),
      outputs,
    );
    await wire(replicas, passes);
    const { threads = Math.max(Math.floor(host.cores() / connections.length), 1) } = loading;
    const settings = { threads: checkInteger(threads, 'threads', 1), capacity: depth * connections.length, signal };
    return new Pipeline({ replicas, stop, ...ports, ...settings });
  })();
  try {
    return await (signal ? abortable(starting, signal) : starting);
  } catch (error) {
    failed = true;
    await stop();
    throw error;
  }
}
