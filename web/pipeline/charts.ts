// The report's figures. Shapes are SVG that stretches to any width, and labels are HTML, so they stay legible on a phone.
import { printable } from '../model/profile/text.js';
import { formatMs, stageColour } from './summary.js';
import type { Plan, SimulatedTask, Simulation } from './types.js';

export interface Bar {
  name: string;
  stage: number;
  value: number;
}

export function escapeHtml(text: string): string {
  return printable(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A share as a coordinate, in a drawing of 100 by 100. */
const percent = (part: number, whole: number): number => (whole > 0 ? Number(((100 * part) / whole).toFixed(3)) : 0);

function drawing(shapes: string[], label: string, height: string): string {
  const attributes = `viewBox="0 0 100 100" preserveAspectRatio="none" role="img" style="height:${height}"`;
  return `<svg ${attributes} aria-label="${escapeHtml(label)}">${shapes.join('')}</svg>`;
}

function box([x, y, width, height]: number[], fill: string, title: string, kind = 'bar'): string {
  const place = `x="${x}" y="${y}" width="${width}" height="${height}"`;
  return `<rect class="${kind}" ${place} fill="${fill}"><title>${escapeHtml(title)}</title></rect>`;
}

const scale = (left: string, right: string): string =>
  `<div class="scale"><span>${left}</span><span>${right}</span></div>`;

/** A bar for each node, and over them the running total. */
export function nodeChart(title: string, bars: readonly Bar[], format: (value: number) => string): string {
  const total = bars.reduce((sum, { value }) => sum + value, 0);
  const most = bars.reduce((largest, { value }) => Math.max(largest, value), 0);
  const width = percent(1, bars.length);
  let sum = 0;
  const points = bars.map(({ value }, index) => {
    sum += value;
    return `${percent(index + 1, bars.length)},${percent(total - sum, total)}`;
  });
  const shapes = bars.flatMap(({ name, stage, value }, index) => {
    const place = [percent(index, bars.length), percent(most - value, most), width, percent(value, most)];
    return value > 0 ? box(place, stageColour(stage), `${name}: ${format(value)}`) : [];
  });
  const cuts = bars.flatMap(({ stage }, index) =>
    index > 0 && stage !== bars[index - 1].stage ? `<path class="cut" d="M${percent(index, bars.length)} 0v100"/>` : [],
  );
  const curve = total > 0 ? [`<polyline points="0,100 ${points.join(' ')}"/>`] : [];
  const top = scale(`bars: up to ${format(most)}`, `curve: up to ${format(total)}`);
  return `<h3>${title}</h3>${top}${drawing([...shapes, ...cuts, ...curve], title, '9rem')}`;
}

/** A bar for each stage. */
export function stageChart(title: string, values: readonly number[], format: (value: number) => string): string {
  const most = Math.max(...values);
  const rows = values.map((value, stage) => {
    const bar = box([0, 0, percent(value, most), 100], stageColour(stage), format(value));
    return `<span>${stage}</span>${drawing([bar], `stage ${stage}`, '1.1rem')}<span>${format(value)}</span>`;
  });
  return `<h3>${title}</h3><div class="rows">${rows.join('')}</div>`;
}

function laneOf({ kind, stage, replica }: SimulatedTask, plan: Plan): { name: string; rank: number } {
  const { replicas } = plan.stages[stage];
  const worker = replicas > 1 ? `${stage}.${replica}` : String(stage);
  if (kind === 'send' || kind === 'send-back') return { name: `cut ${stage}`, rank: stage + 0.9 };
  const rank = stage + replica / replicas / 2;
  return kind === 'sync' ? { name: `sync ${worker}`, rank: rank + 1e-6 } : { name: `stage ${worker}`, rank };
}

/** A lane for each worker, and for each cut and synchronisation that takes time. */
export function timeline(plan: Plan, { tasks, totalMs }: Simulation): string {
  const lanes = new Map<string, { rank: number; shapes: string[] }>();
  for (const task of tasks) {
    const { kind, stage, batch, startMs, endMs } = task;
    const { name, rank } = laneOf(task, plan);
    const lane = lanes.get(name) ?? { rank, shapes: [] };
    const place = [percent(startMs, totalMs), 0, percent(endMs - startMs, totalMs), 100];
    lane.shapes.push(
      box(place, stageColour(stage), `batch ${batch}, ${kind}: ${formatMs(endMs - startMs)}`, `task ${kind}`),
    );
    lanes.set(name, lane);
  }
  const rows = [...lanes]
    .sort(([, a], [, b]) => a.rank - b.rank)
    .map(([name, { shapes }]) => `<span>${name}</span>${drawing(shapes, name, '1.4rem')}`);
  return `<div class="rows lanes">${rows.join('')}<span></span>${scale('0', formatMs(totalMs))}</div>`;
}
