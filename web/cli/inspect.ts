import { decodeText } from '../base/text.js';
import type { PlanStep, ValueInfo } from '../base/types.js';
import type { Graph } from '../model/graph/graph.js';
import { formatTable, formatType, printable } from '../model/profile/text.js';
import type { Command } from './command.js';
import { DEVICE_OPTIONS, LOAD_OPTIONS, openModel } from './loading.js';
import { paragraphs } from './terminal.js';

function countOperators(graph: Graph, counts: Map<string, number>): void {
  for (const { id, op, subgraphs } of graph.nodes()) {
    counts.set(op, (counts.get(op) ?? 0) + 1);
    for (const attribute of subgraphs) countOperators(graph.subgraph(id, attribute), counts);
  }
  graph.dispose();
}

const section = (title: string, rows: string[][], align: string): string =>
  rows.length === 0
    ? ''
    : `${title}\n${formatTable(
        rows.map((row) => ['', ...row]),
        `l${align}`,
      )}`;

const portRows = (ports: readonly ValueInfo[]): string[][] => ports.map((port) => [port.name, formatType(port)]);

const shorten = (text: string): string => (text.length > 100 ? `${text.slice(0, 100)}...` : text);

function describeTrips(plan: readonly PlanStep[]): string {
  const trips = plan.filter((step) => step.waitsFor?.length);
  const rows = trips.map(({ op, name, reason, waitsFor }) => [op, name, reason ?? `it reads ${waitsFor?.join(', ')}`]);
  return trips.length === 0 ? 'No trips to the CPU' : section('Trips to the CPU', rows, 'lll');
}

export const inspect: Command = {
  summary: "Show a model's inputs, outputs, metadata and operators",
  operands: ['MODEL'],
  options: {
    dot: { help: 'print the graph for Graphviz instead' },
    plan: { help: 'also list the operators that would run, after fusion' },
    ...DEVICE_OPTIONS,
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const model = await openModel(args.operands[0], args, { threads: 1 });
    if (args.has('dot')) {
      const dot = decodeText(await model.save({ format: 'dot' }));
      return { data: { dot }, text: dot.trimEnd().split('\n').map(printable).join('\n') };
    }
    const { inputs, outputs, metadata, parameterCount } = model;
    const counts = new Map<string, number>();
    countOperators(await model.graph(), counts);
    const operators = [...counts].sort((a, b) => b[1] - a[1]);
    const nodeCount = operators.reduce((sum, [, count]) => sum + count, 0);
    const plan = args.has('plan') || model.device === 'webgpu' ? await model.plan() : undefined;

    const facts = [
      ['graph', metadata.graphName],
      ['producer', `${metadata.producerName} ${metadata.producerVersion}`.trim()],
      ['description', metadata.description],
      ['parameters', parameterCount.toLocaleString('en')],
      ['nodes', nodeCount.toLocaleString('en')],
    ];
    const steps = (args.has('plan') ? (plan ?? []) : []).map((step) => [
      step.op,
      ...(model.device === 'webgpu' ? [step.reason ? `cpu: ${step.reason}` : step.device] : []),
      `${step.inputs.join(', ')} -> ${step.outputs.join(', ')}`,
    ]);
    const text = paragraphs(
      formatTable(
        facts.filter(([, fact]) => fact !== '').map((row) => row.map(shorten)),
        'll',
      ),
      section('Inputs', portRows(inputs), 'll'),
      section('Outputs', portRows(outputs), 'll'),
      section(
        'Metadata',
        Object.entries(metadata.properties).map((row) => row.map(shorten)),
        'll',
      ),
      section(
        'Operators',
        operators.map(([op, count]) => [String(count), op]),
        'rl',
      ),
      model.device === 'webgpu' ? describeTrips(plan ?? []) : '',
      section('Plan', steps, model.device === 'webgpu' ? 'lll' : 'll'),
    );
    return {
      data: { inputs, outputs, metadata, parameterCount, nodeCount, operators: Object.fromEntries(operators), plan },
      text,
    };
  },
};
