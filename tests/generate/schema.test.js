// The tiny model talks nonsense at a high temperature, so it tries every path of a grammar. Ajv is the judge.
import Ajv from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { loadGenerator } from 'weftnn/generate';
import { expectFailure } from '../api/support.js';
import { bytesOf, gguf } from './tiny.js';

let llm;
beforeAll(async () => {
  llm = await loadGenerator(gguf());
});
afterAll(() => llm.dispose());

const object = (properties, more) => ({ type: 'object', properties, required: Object.keys(properties), ...more });
const tagged = (kind) => object({ kind: { const: kind }, size: { type: 'number' } });

test.each([
  ['anything', true],
  ['a string', { type: 'string' }],
  ['a pattern beyond ASCII', { type: 'string', pattern: String.raw`^[ก-ฮa-c]{4}🧵[가-힣]+é[éÿ]{2,9}\p{Lu}\s\S$` }],
  ['a bounded string', { type: 'string', minLength: 2, maxLength: 5 }],
  ['a pattern', { type: 'string', pattern: String.raw`^[A-Z]{2}-\d+("|\\|.)[^a-z]?$` }],
  ['a pattern with a length', { type: 'string', pattern: '^[a-z]+(-[0-9]*)?$', minLength: 3, maxLength: 9 }],
  ['a format with a length', { type: 'string', format: 'uri', minLength: 1, maxLength: 200 }],
  ['a long bounded string', { type: 'string', minLength: 1, maxLength: 5000 }],
  ['names by reference', { propertyNames: { $ref: '#/$defs/a' }, type: 'object', $defs: { a: { enum: ['x', 'y'] } } }],
  ...['date', 'time', 'date-time', 'duration', 'email', 'uuid'].map((format) => [format, { type: 'string', format }]),
  ['bounded integers', { type: 'array', items: { type: 'integer', minimum: -17, exclusiveMaximum: 230 }, minItems: 9 }],
  ['bounded numbers', { type: 'array', items: { type: 'number', exclusiveMinimum: 0.25, maximum: 1.5 }, minItems: 9 }],
  ['listed values', { enum: ['a"b', 'é\n', 1.5, null, { a: [] }] }],
  ['a tuple', { type: 'array', prefixItems: [{ type: 'boolean' }, { type: ['null', 'integer'] }], items: false }],
  ['optional properties', object({ 'a b': { type: 'string' }, 'c"': true, d: { type: 'null' } }, { required: ['c"'] })],
  ['a dictionary', { type: 'object', additionalProperties: { type: 'boolean' } }],
  ['tagged alternatives', { oneOf: [tagged('warp'), tagged('weft')] }],
  ['a recursive schema', object({ next: { anyOf: [{ $ref: '#' }, { type: 'null' }] } })],
])('finished output satisfies %s', async (_, schema) => {
  const validate = addFormats(new Ajv({ strict: false })).compile(schema);
  const logitBias = Object.fromEntries(bytesOf('"]}\\').map((token) => [token, 20]));
  let finished = 0;
  for (let seed = 0; seed < 40; seed++) {
    const { text, finish } = await llm.complete('x', { schema, seed, temperature: 10, logitBias, maxTokens: 300 });
    if (finish !== 'stop') continue;
    finished++;
    expect({ text, isValid: validate(JSON.parse(text)) }).toEqual({ text, isValid: true });
  }
  expect(finished).toBeGreaterThan(20);
});

test.each([
  [{ type: 'array', uniqueItems: true }, /uniqueItems/],
  [object({ size: { type: 'integer', multipleOf: 3 } }), /properties\/size.*multipleOf/],
  [{ oneOf: [{ type: 'integer' }, { type: 'number' }] }, /oneOf/],
  [{ type: 'string', pattern: '(?=a)b' }, /pattern/],
  [{ type: 'string', pattern: '^a{5}$', maxLength: 4 }, /length/],
  [{ type: 'integer', minimum: 3, maximum: 2 }, /bounds/],
  [{ $ref: 'other.json' }, /\$ref/],
  [{ $ref: '#' }, /itself/],
  [false, /no value/],
])('%j cannot be enforced', (schema, message) => expectFailure(llm.complete('x', { schema }), 'unsupported', message));
