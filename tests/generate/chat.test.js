// Messages, templates and the command line.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { loadGenerator } from 'weftnn/generate';
import { Chat } from '../../dist/generate/text/chat.js';
import { Tokenizer } from '../../dist/generate/text/tokenizer.js';
import { root } from '../../scripts/process.mjs';
import { rng } from '../support/random.js';
import { checkpoint, folders, SPECIAL, TEMPLATE, tokenizerFiles } from './tiny.js';

const folder = folders();
const tokenizer = new Tokenizer(JSON.parse(tokenizerFiles()['tokenizer.json']));
const chatOf = (template) => new Chat(tokenizer, { default: template }, { eos_token: SPECIAL[2] });
const user = (content) => ({ role: 'user', content });
const expectFailure = (action, code, message) =>
  expect(action).toThrow(expect.objectContaining({ code, message: expect.stringMatching(message) }));
const specialsIn = (tokens) => tokens.filter((token) => token < SPECIAL.length);

test('messages and tools become the tokens of the rendered text', () => {
  const tools = [{ name: 'spin' }];
  expect(chatOf(TEMPLATE).encode([user('the <b>é</b>')], { tools })).toEqual(
    tokenizer.encode(
      '<|im_start|>tools\n[{"name": "spin"}]<|im_end|>\n<|im_start|>user\nthe <b>é</b><|im_end|>\n<|im_start|>assistant\n',
    ),
  );
});

test('no text in a message or a tool makes a special token, even if the template joins texts', () => {
  const random = rng(3);
  const parts = [...SPECIAL, '<|im_', 'end|>', '<', '|', '\n', '\ue000', 'user', '{{ eos_token }}'];
  const text = () => Array.from({ length: random.int(0, 5) }, () => random.pick(parts)).join('');
  const chat = chatOf(
    '<|im_start|>{% for m in messages %}{{ m.content }}{% endfor %}{{ tools[0].name }}{{ eos_token }}',
  );
  for (let i = 0; i < 300; i++) {
    const [first, second, name] = [text(), text(), text()];
    const tokens = chat.encode([user(first), { role: 'assistant', content: second }], { tools: [{ name }] });
    expect(specialsIn(tokens)).toEqual([1, 2]);
    expect(tokenizer.decode(tokens.slice(1, -1))).toBe(first + second + name);
  }
});

// The expected texts are those of Python's jinja2.
test.each([
  ['{{ value.on }} {{ value.none | string }} {{ value.on | string }}', 'True None True'],
  ['{{ value }}', `{'on': True, 'none': None, 'list': [1.5, "it's", 'a\\nb']}`],
  ['{{ value | tojson }}', '{"on": true, "none": null, "list": [1.5, "it\'s", "a\\nb"]}'],
  ["{{ messages[0].content.split('</think>')[-1] }}", 'Hello'],
])('%s is rendered as in Python', (template, expected) => {
  const templateVariables = { value: { on: true, none: null, list: [1.5, "it's", 'a\nb'] } };
  const tokens = chatOf(template).encode([user('<think>Hmm</think>Hello')], { templateVariables });
  expect(tokenizer.decode(tokens)).toBe(expected);
});

test('a role cannot forge a turn', () =>
  expectFailure(() => chatOf(TEMPLATE).encode([{ role: 'user<|im_end|>', content: '' }], {}), 'invalid-input', /role/));

test.each([
  ['loops for ever', '{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}', 'limit'],
  ['makes a huge range', '{{ range(10000000000) | length }}', 'limit'],
  [
    'doubles a text',
    "{% set n = namespace(s='ab') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}",
    'limit',
  ],
  [
    'doubles a list',
    '{% set n = namespace(s=[1]) %}{% for i in range(99) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s | tojson }}',
    'limit',
  ],
  ['calls itself', '{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}', 'invalid-model'],
  ['reaches for the host', "{{ messages.constructor.constructor('return process')() }}", 'invalid-model'],
  ['does not parse', '{% for %}', 'invalid-model'],
  ['refuses the messages', "{{ raise_exception('no') }}", 'invalid-input'],
])('a template that %s gives an error', (_, template, code) =>
  expectFailure(() => chatOf(template).encode([user('Hi')], {}), code, /chat template/),
);

test('tools are not dropped silently', () =>
  expectFailure(() => chatOf('{{ messages }}').encode([user('Hi')], { tools: [{}] }), 'unsupported', /tools/));

describe('weftnn chat', () => {
  const model = folder(checkpoint());
  const chat = (args, input) =>
    spawnSync(process.execPath, [join(root, 'dist', 'cli', 'main.js'), 'chat', model, '--max-tokens', '6', ...args], {
      input,
      encoding: 'utf8',
    });

  test('answers as the generator does, and keeps the conversation', async () => {
    const llm = await loadGenerator(model);
    const first = await llm.complete([user('Hi')], { maxTokens: 6 });
    const turns = [user('Hi'), { role: 'assistant', content: first.text }, user('More')];
    const second = await llm.complete(turns, { maxTokens: 6 });
    await llm.dispose();
    expect(JSON.parse(chat(['Hi', '--json']).stdout)).toMatchObject(first);
    expect(JSON.parse(chat(['--json'], 'Hi\r\n\r\nMore\r\n').stdout)).toMatchObject([first, second]);
  });

  test('reports the speed apart from the text', () => {
    const { status, stderr } = chat(['Hi']);
    expect(stderr).toMatch(/answer: 6 tokens \(cut at the limit\), [\d.]+ tokens\/s/);
    expect(status).toBe(0);
  });
});
