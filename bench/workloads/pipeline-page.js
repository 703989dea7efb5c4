// Runs in a page: a model's throughput on one thread, and as two stages, in turns.

const ROUNDS = 7;
const TURN_MS = 500;

/** Runs a second, from the first result to the last, so that filling the pipeline does not count. */
async function throughput(runner, feeds, count) {
  const ends = await Promise.all(
    Array.from({ length: count + 1 }, () => runner.run(feeds).then(() => performance.now())),
  );
  return (1000 * count) / (ends[count] - ends[0]);
}

/** What the plan's slowest stage allows, by a new profile, since the machine's speed drifts. */
async function predict(model, feeds, plan) {
  const { nodes } = (await model.profile(feeds, { warmup: 0, runs: 3 })).costGraph;
  const msOf = (stage) => nodes.reduce((sum, { id, forwardMs }) => sum + (stage.nodes.includes(id) ? forwardMs : 0), 0);
  return 1000 / Math.max(...plan.stages.map(msOf));
}

/**
 * @param {{ url: string, feeds: object }} work
 * @returns {Promise<{ whole: number[], staged: number[], predicted: number[], error: number }>}
 */
export async function pipelineSpeed({ url, feeds }) {
  const { load } = await import('/dist/index.js');
  const { partition, pipeline, split } = await import('/dist/pipeline/index.js');
  const model = await load(url, { threads: 1 });
  const profile = await model.profile(feeds, { warmup: 5, runs: 15 });
  const plan = await partition(profile, { stages: 2, mode: 'inference' });
  const running = await pipeline(split(model, plan));

  const count = Math.max(Math.ceil(TURN_MS / profile.ms), 4);
  await throughput(running, feeds, 2 * count);
  const [whole, staged, predicted] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    whole.push(await throughput(model, feeds, count));
    predicted.push(await predict(model, feeds, plan));
    staged.push(await throughput(running, feeds, 2 * count));
  }

  const [expected, actual] = [await model.run(feeds), await running.run(feeds)];
  let error = 0;
  for (const [name, { data }] of Object.entries(expected)) {
    error = data.reduce((most, value, i) => Math.max(most, Math.abs(value - actual[name].data[i])), error);
  }
  return { whole, staged, predicted, error };
}
