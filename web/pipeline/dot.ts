import { printable } from '../model/profile/text.js';
import { type Awaitable, checkAssignment, checkGraph } from './check.js';
import { formatMs, stageColour } from './summary.js';
import type { Assignment, CostSource } from './types.js';

/** Graphviz reads "&" as the start of an entity, and "\" as the start of an escape. */
function labelLine(text: string): string {
  const characters = [...text];
  const short = characters.length > 80 ? `${characters.slice(0, 77).join('')}...` : text;
  return printable(short).replace(/["\\]/g, '\\$&').replaceAll('&', '&amp;');
}

/** The graph for Graphviz, coloured by the plan's stages, or without a plan by the nodes' own. */
export async function toDot(source: Awaitable<CostSource>, plan?: Awaitable<Assignment>): Promise<string> {
  const [graph, assignment] = await Promise.all([checkGraph(source), plan]);
  const stageOf = assignment === undefined ? graph.nodes.map((node) => node.stage) : checkAssignment(graph, assignment);
  const nodes = graph.nodes.map(({ id, description, forwardMs, backwardMs }, index) => {
    const stage = stageOf[index];
    const figures = `${formatMs(forwardMs + backwardMs)}${stage === undefined ? '' : `, stage ${stage}`}`;
    const label = [id, description, figures].map(labelLine).join('\\n');
    return `  n${index} [label="${label}", fillcolor="${stage === undefined ? 'white' : stageColour(stage)}"];`;
  });
  const edges = graph.edges.map(
    ([from, to]) => `  n${from} -> n${to}${stageOf[from] === stageOf[to] ? '' : ' [penwidth=3]'};`,
  );
  return ['digraph stages {', '  node [shape=box, style=filled];', ...nodes, ...edges, '}', ''].join('\n');
}
