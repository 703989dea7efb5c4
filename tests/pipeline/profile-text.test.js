import { formatProfile, parseProfile } from 'weftnn/pipeline';
import { rng } from '../support/random.js';
import { costNode, randomGraph } from './cost-graphs.js';

const NODES = `in -- Input -- forward_compute_time=0.000, backward_compute_time=0.000, activation_size=8.000, parameter_size=0.000
né -- LSTM(2, 4) -- 𝛼 -- forward_compute_time=3.190, backward_compute_time=0.005, activation_size=[1500.000; 2.000], parameter_size=64.000 -- stage_id=1
`;
const EDGES = '\tin -- né\n';
const TEXT = NODES + EDGES;
const GRAPH = {
  nodes: [
    costNode('in', 0, { description: 'Input', activationBytes: 8 }),
    costNode('né', 3.19, {
      description: 'LSTM(2, 4) -- 𝛼',
      backwardMs: 0.005,
      activationBytes: [1500, 2],
      parameterBytes: 64,
      stage: 1,
    }),
  ],
  edges: [['in', 'né']],
};
const utf16 = (text) => Buffer.from(text, 'utf16le');

test.each([
  ['as it is', TEXT],
  ['CRLF', TEXT.replaceAll('\n', '\r\n')],
  ['CR', TEXT.replaceAll('\n', '\r')],
  ['a BOM', Buffer.from(`\ufeff${TEXT}`)],
  ['UTF-16LE', utf16(`\ufeff${TEXT.replaceAll('\n', '\r\n')}`)],
  ['UTF-16BE', utf16(`\ufeff${TEXT}`).swap16()],
  ['UTF-16 without a mark', new Uint8Array(utf16(TEXT)).buffer],
  ['UTF-16BE without a mark', utf16(TEXT).swap16()],
  ['blank lines', `\n${TEXT.replaceAll('\n', ' \n\t\n\n')}`],
  ['spaces for tabs', TEXT.replace('\t', '    ').trimEnd()],
  ['edges first', EDGES + NODES],
  ['exponents', TEXT.replace('0.005', '5e-3').replace('1500.000', '1.5E+03')],
])('reads a profile: %s', async (_, text) => expect(await parseProfile(text)).toEqual(GRAPH));

test('reads ASCII in UTF-16 that was decoded as UTF-8', async () => {
  const [line] = NODES.split('\n');
  expect((await parseProfile(utf16(`\ufeff${line}`).toString())).nodes).toEqual([GRAPH.nodes[0]]);
});

test('writes what it read, and loses no digit', async () => {
  expect(await formatProfile(parseProfile(TEXT))).toBe(TEXT);
  const graph = randomGraph(rng(3), 20);
  graph.nodes.push(costNode('a b--', 1e-9, { description: '', activationBytes: [] }), costNode('__proto__', 1 / 3));
  expect(await parseProfile(formatProfile(graph))).toEqual(graph);
});

test('writes a description on one line', async () => {
  const text = formatProfile({ nodes: [costNode('a', 1, { description: 'x\n\ta -- a' })], edges: [] });
  expect((await parseProfile(text)).edges).toEqual([]);
});

test('a first id that starts like a lost byte order mark keeps that start', async () => {
  const graph = { nodes: [costNode('\ufffd\ufffda', 1)], edges: [] };
  expect(await parseProfile(formatProfile(graph))).toEqual(graph);
});

test('any id reads back as it was', async () => {
  const ids = ['a -- b', 'a\r\nb', '', ' a', '--', '"a"', '"', 'a', '%20 ', '\0', '\ufeffé', 'compute_time=1'];
  const graph = { nodes: ids.map((id) => costNode(id, 1)), edges: ids.slice(1).map((id, i) => [ids[i], id]) };
  expect(await parseProfile(formatProfile(graph))).toEqual(graph);
});

test.each([
  ['\tin -- né', '\tin -- nx', /^line 3: .*unknown node, "nx"/],
  ['=3.190', '=-3.190', /^line 2: forward_compute_time is "-3.190": it cannot be negative/],
  ['=3.190', '=3,190', /^line 2: "forward_compute_time=3,190" has a decimal comma/],
  ['; 2.000', '; 2,5', /^line 2: .*decimal comma/],
  ['=3.190', '=nan', /^line 2: .*expected a number/],
  ['=3.190', '=1e999', /^line 2: .*expected at most/],
  [', parameter_size=64.000', '', /^line 2: parameter_size is missing/],
  ['stage_id=1', 'stage_id=1.5', /^line 2: stage_id/],
  ['né -- LSTM', 'in -- LSTM', /^line 2: node "in" is already defined on line 1/],
  ['in -- Input', '\r\n\r\nin', /^line 3: expected a node/],
  [TEXT, 'hello', /^line 1: "hello" is neither/],
  [TEXT, '\n', /no nodes/],
])('refusal %#', (before, after, message) =>
  expect(parseProfile(TEXT.replace(before, after))).rejects.toMatchObject({
    code: 'invalid-input',
    message: expect.stringMatching(message),
  }),
);
