// A plan as one HTML page, with no script and nothing to fetch.
import { escapeHtml, nodeChart, stageChart, timeline } from './charts.js';
import { type Awaitable, checkAssignment, checkGraph, checkOptions, withSchedule } from './check.js';
import { simulate } from './partition.js';
import { ask, type NodeCost } from './planner.js';
import { describePlan, describeSimulation, formatMs, formatSize, predictionRows, stageRows } from './summary.js';
import type { CostSource, Plan } from './types.js';

const MOST_PASSES_DRAWN = 2048;

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 56rem; margin: 0 auto; padding: 0 1rem 2rem; }
h1, p, li { overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; }
h2 { font-size: 1.2rem; margin: 1.8rem 0 0.4rem; }
h3 { font-size: 1rem; margin: 1rem 0 0.3rem; }
.table { overflow-x: auto; margin: 0.8rem 0; }
table { border-collapse: collapse; width: 100%; font-size: min(1rem, 2.55vw); font-variant-numeric: tabular-nums; }
th, td { padding: 0.3em 0.25em; text-align: right; white-space: nowrap; border-bottom: 1px solid #8884; }
tr > :first-child { text-align: left; }
svg { display: block; width: 100%; background: #8881; }
svg * { vector-effect: non-scaling-stroke; }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; }
.cut { stroke: #888; stroke-dasharray: 3 3; }
.task { stroke: Canvas; stroke-width: 0.5; }
.backward, .send-back { fill: #667; }
.sync { stroke: #667; }
.rows { display: grid; grid-template-columns: auto 1fr auto; gap: 0.2rem 0.5rem; align-items: center; }
.lanes { grid-template-columns: auto 1fr; }
.scale { display: flex; justify-content: space-between; gap: 1rem; }
.rows, .scale, li { font-size: 0.85rem; }
`;

/** By id: a node's time, activations and parameters, unless plans leave it out. */
function table([head, ...body]: string[][]): string {
  const row = (cells: string[], tag: string): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escapeHtml(cell)}</${tag}>`).join('')}</tr>`;
  return `<div class="table"><table>${row(head, 'th')}${body.map((cells) => row(cells, 'td')).join('')}</table></div>`;
}

/** A report on a plan of this graph: tables, charts of its stages and nodes, and its schedule. */
export async function toHtml(
  source: Awaitable<CostSource>,
  given: Awaitable<Plan>,
  options: { title?: string } = {},
): Promise<string> {
  const [graph, plan] = await Promise.all([checkGraph(source), given]);
  checkAssignment(graph, plan);
  const settings = withSchedule(checkOptions(plan.options));
  const batches = Math.min(settings.batches, Math.ceil(MOST_PASSES_DRAWN / plan.stages.length));
  const simulation = await simulate(plan, { batches });
  const nodeCosts = await ask((planner) => planner.nodeCosts(graph, settings));
  const costs = new Map(nodeCosts.map((cost) => [cost.id, cost]));
  const names = new Map(graph.nodes.map(({ id, description }) => [id, `${id} (${description})`]));
  const nameOf = (id: string): string => names.get(id) as string;
  const byNode = (title: string, field: Exclude<keyof NodeCost, 'id'>, format: (value: number) => string): string => {
    const bars = plan.stages.flatMap(({ nodes }, stage) =>
      nodes
        .filter((id) => costs.has(id))
        .map((id) => ({ name: nameOf(id), stage, value: (costs.get(id) as NodeCost)[field] })),
    );
    return nodeChart(title, bars, format);
  };
  const byStage = (title: string, field: 'ms' | 'memoryBytes', format: (value: number) => string): string =>
    stageChart(
      title,
      plan.stages.map((stage) => stage[field]),
      format,
    );
  const members = plan.stages.map(({ nodes }, stage) => {
    const items = nodes.map((id) => `<li>${escapeHtml(nameOf(id))}</li>`);
    return `<details><summary>Stage ${stage}</summary><ol>${items.join('')}</ol></details>`;
  });
  const title = escapeHtml(String(options?.title ?? 'Pipeline plan'));
  return [
    '<!doctype html><html lang="en"><meta charset="utf-8">',
    '<meta name="viewport" content="width=device-width, initial-scale=1">',
    `<title>${title}</title><link rel="icon" href="data:,"><style>${STYLE}</style>`,
    `<h1>${title}</h1><p>${escapeHtml(describePlan(plan))}</p>`,
    table(predictionRows(plan)),
    '<h2>Stages</h2>',
    table(stageRows(plan)),
    byStage('Time', 'ms', formatMs),
    byStage('Memory', 'memoryBytes', formatSize),
    '<h2>Nodes</h2><p>In the order in which they run, coloured by stage. The curve is the running total.</p>',
    byNode('Time', 'ms', formatMs),
    byNode('Activations', 'activationBytes', formatSize),
    byNode('Parameters', 'parameterBytes', formatSize),
    `<h2>Schedule</h2><p>${describeSimulation(simulation)} Anything grey is on its way backward.</p>`,
    timeline(plan, simulation),
    '<h2>The nodes of each stage</h2>',
    ...members,
    '</html>\n',
  ].join('\n');
}
