// The cost model of docs/partitioning.md, applied to every assignment of nodes to stages and of stages to workers.
import { topologicalOrder } from 'weftnn/pipeline';

const sum = (values) => values.reduce((total, value) => total + value, 0);
export const bytesOf = (node) => sum([node.activationBytes].flat());

/** The nodes that cost something, each with its `readers`, in the order that decides what is live in inference. */
export async function placedNodes(graph) {
  const nodes = (await topologicalOrder(graph))
    .map((id) => graph.nodes.find((node) => node.id === id))
    .filter(({ description }) => description === 'Layer');
  return nodes.map((node) => ({
    ...node,
    readers: nodes.flatMap((other, at) => (graph.edges.some(([a, b]) => a === node.id && b === other.id) ? [at] : [])),
  }));
}

/** `stageOf` is by the index in `nodes`, and `workers` lists each stage's. */
export function evaluate(nodes, stageOf, workers, options) {
  const { mode, recompute, bandwidth = Infinity, networkBandwidth, workersPerMachine = Infinity } = options;
  const training = mode !== 'inference';
  const msToSend = (bytes, among) =>
    (1000 * bytes) /
    (new Set(among.map((w) => Math.floor(w / workersPerMachine))).size > 1 ? networkBandwidth : bandwidth);
  const crossing = (stage) =>
    sum(
      nodes.filter(({ readers }, at) => stageOf[at] <= stage && readers.some((r) => stageOf[r] > stage)).map(bytesOf),
    );
  const liveAt = (now) =>
    sum(nodes.filter(({ readers }, at) => at === now || (at < now && readers.some((r) => r >= now))).map(bytesOf));
  const times = [];
  const memories = workers.map((own, stage) => {
    const members = nodes.filter((_, at) => stageOf[at] === stage);
    const r = own.length;
    const compute = sum(
      members.map((n) => (training ? n.forwardMs * (recompute ? 2 : 1) + n.backwardMs : n.forwardMs)),
    );
    const parameters = sum(members.map((n) => n.parameterBytes));
    times.push(Math.max(compute, training ? msToSend(2 * (r - 1) * parameters, own) : 0) / r);
    if (workers[stage + 1]) times.push(msToSend(crossing(stage), [...own, ...workers[stage + 1]]) * (training ? 2 : 1));
    const inputs = crossing(stage - 1);
    if (!training)
      return parameters + inputs + crossing(stage) + Math.max(...members.map((n) => liveAt(nodes.indexOf(n))));
    const inFlight = Math.ceil(
      (options.schedule === 'fill-drain' ? options.batches : workers.slice(stage).flat().length) / r,
    );
    const activations = sum(members.map(bytesOf));
    return 2 * parameters + (recompute ? inFlight * inputs + activations : inFlight * (inputs + activations));
  });
  return { ms: Math.max(...times), memories };
}

function* assignments(nodes, stages, stageOf = []) {
  const at = stageOf.length;
  if (at === nodes.length) {
    if (new Set(stageOf).size === stages) yield stageOf;
    return;
  }
  const earliest = Math.max(0, ...stageOf.filter((_, other) => nodes[other].readers.includes(at)));
  for (let stage = earliest; stage < stages; stage++) yield* assignments(nodes, stages, [...stageOf, stage]);
}

export const range = (first, length) => Array.from({ length }, (_, index) => first + index);

/** Runs of consecutive workers, in order, with any idle ones between. */
function placements(stages, from, workers, replicate) {
  if (stages === 0) return [[]];
  return range(from, workers - from).flatMap((first) =>
    range(1, replicate ? workers - first : 1).flatMap((count) =>
      placements(stages - 1, first + count, workers, replicate).map((rest) => [range(first, count), ...rest]),
    ),
  );
}

/** The least time of the slowest stage or cut: Infinity if nothing fits. */
export function bruteForce(nodes, options) {
  const { stages, workers = stages, replicate = true, memory = Infinity } = options;
  let best = Infinity;
  for (const count of stages ? [stages] : range(1, workers)) {
    const choices = placements(count, 0, workers, replicate);
    for (const stageOf of assignments(nodes, count)) {
      for (const choice of choices) {
        const { ms, memories } = evaluate(nodes, stageOf, choice, options);
        if (Math.max(...memories) <= memory) best = Math.min(best, ms);
      }
    }
  }
  return best;
}
