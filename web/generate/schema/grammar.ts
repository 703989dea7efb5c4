// From a JSON Schema to a grammar whose every text satisfies it. The grammar library has a translation of its own, but
// that skips the keywords that it lacks, and lets a bounded string or a pattern break the JSON.
import { classOf, describe } from '../../base/error.js';
import { anyOf, literal, repeat, unenforceable } from './ebnf.js';
import { numbersWithin } from './numbers.js';
import { FORMATS, stringsMatching } from './patterns.js';

// biome-ignore lint/suspicious/noExplicitAny: any JSON, whose keywords are checked against KEYWORDS.
type Schema = Record<string, any>;

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
const isText = (value: unknown): boolean => typeof value === 'string';
const isRecord = (value: unknown): boolean => classOf(value) === 'Object';
const isSchema = (value: unknown): boolean => isRecord(value) || typeof value === 'boolean';
const isNonEmptyList = (value: unknown): boolean => Array.isArray(value) && value.length > 0;
const BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'];
const TYPES = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];
// Any string has these formats.
const FREE_FORMATS = ['binary', 'password', 'path'];
// The library's time and memory grow with a count.
const MOST_COUNT = 2000;
const MOST_DEPTH = 100;

/** The keywords that are enforced: the type that each is about, if only one, and what its value must be. */
const KEYWORDS: Readonly<Record<string, [type: string | undefined, isValid: (value: never) => boolean]>> = {
  type: [undefined, (value: string) => [value].flat().every((type) => TYPES.includes(type))],
  enum: [undefined, isNonEmptyList],
  const: [undefined, () => true],
  $ref: [undefined, isText],
  allOf: [undefined, (value: unknown[]) => Array.isArray(value) && value.length === 1],
  anyOf: [undefined, isNonEmptyList],
  oneOf: [undefined, isNonEmptyList],
  properties: ['object', isRecord],
  required: ['object', (value: unknown[]) => Array.isArray(value) && value.every(isText)],
  additionalProperties: ['object', isSchema],
  propertyNames: ['object', isRecord],
  items: ['array', isSchema],
  prefixItems: ['array', Array.isArray],
  minItems: ['array', (value: number) => isCount(value) && value <= MOST_COUNT],
  maxItems: ['array', isCount],
  minLength: ['string', (value: number) => isCount(value) && value <= MOST_COUNT],
  maxLength: ['string', isCount],
  pattern: ['string', isText],
  format: ['string', isText],
  ...Object.fromEntries(BOUNDS.map((name) => [name, ['number', Number.isFinite]])),
};

// Any other keyword, such as `description`, asks for nothing.
const UNENFORCEABLE =
  /^(not|if|contains|uniqueItems|multipleOf|dependen.*|patternProperties|(min|max)Properties|unevaluated.*|\$(dynamic|recursive)Ref)$/;

const BASICS = String.raw`space ::= "" | " " | "\n" [ ]{0,16}
comma ::= "," space
colon ::= ":" " "?
escape ::= "\\" (["\\/bfnrt] | "u" [0-9a-cA-CeEfF] [0-9a-fA-F] [0-9a-fA-F] [0-9a-fA-F])
character ::= [^"\\\x00-\x1f] | escape
rest ::= ("\"" | [^"\\\x00-\x1f] rest | escape rest) (= [ \n,:}\]])
string ::= "\"" rest
integer ::= "0" | "-"? [1-9] [0-9]{0,14}
number ::= "-"? ("0" | [1-9] [0-9]{0,14}) ("." [0-9]{1,15})? ([eE] [+-]? [0-9]{1,2})?
array ::= "[" (space any (comma any)* space)? "]"
object ::= "{" (space string colon any (comma string colon any)* space)? "}"
any ::= object | array | string | number | "true" | "false" | "null"`;

const keywordsOf = (schema: Schema): string[] => Object.keys(schema).filter((key) => Object.hasOwn(KEYWORDS, key));
const valuesOf = (schema: Schema): unknown[] | undefined => ('const' in schema ? [schema.const] : schema.enum);

function typeOfValue(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

function fitsType(value: unknown, { type }: Schema): boolean {
  const types = [type ?? TYPES].flat();
  return types.includes(typeOfValue(value)) || (types.includes('integer') && Number.isInteger(value));
}

function check(schema: Schema, path: string): void {
  if (!isRecord(schema)) throw unenforceable(path, `${describe(schema)} allows no value`);
  for (const [key, value] of Object.entries(schema)) {
    const isRefused = UNENFORCEABLE.test(key) && !(key === 'uniqueItems' && value === false);
    if (isRefused || (Object.hasOwn(KEYWORDS, key) && !KEYWORDS[key][1](value as never))) {
      throw unenforceable(path, `${key}: ${JSON.stringify(value).slice(0, 60)} is not supported`);
    }
  }
}

/** Refuses every keyword but these. */
function allowOnly(schema: Schema, path: string, keywords: string[]): void {
  const other = keywordsOf(schema).find((key) => !keywords.includes(key));
  if (other) throw unenforceable(path, `${other} is not supported beside ${keywords[0]}`);
}

class Translation {
  readonly rules: string[] = [];
  readonly #root: Schema;
  readonly #references = new Map<string, string>();

  constructor(root: Schema) {
    this.#root = root;
  }

  #define(body: (name: string) => string): string {
    const index = this.rules.push('') - 1;
    const name = `rule${index}`;
    this.rules[index] = `${name} ::= ${body(name)}`;
    return name;
  }

  #target(reference: string, path: string): Schema {
    const [start, ...steps] = reference.split('/');
    const target = steps
      .map((step) => decodeURIComponent(step).replaceAll('~1', '/').replaceAll('~0', '~'))
      .reduce((schema, step) => (Object.hasOwn(schema ?? {}, step) ? schema[step] : undefined), this.#root);
    if (start !== '#' || !isSchema(target))
      throw unenforceable(path, `$ref ${describe(reference)} is no part of this schema`);
    return target;
  }

  /** `direct` has the references that led here with no value in between. */
  #reference(reference: string, path: string, direct: string[]): string {
    if (direct.includes(reference)) throw unenforceable(path, `$ref ${describe(reference)} leads back to itself`);
    return (
      this.#references.get(reference) ??
      this.#define((name) => {
        this.#references.set(reference, name);
        return this.value(this.#target(reference, path), reference, [...direct, reference]);
      })
    );
  }

  /** Whether no value can satisfy both: they differ in type, in their listed values, or so in a required property. */
  #areApart(given: Schema[], path: string, isInner = false): boolean {
    const [a, b] = given.map((schema) => (schema?.$ref ? this.#target(schema.$ref, path) : (schema ?? {})));
    const typesOf = (schema: Schema): string[] =>
      (valuesOf(schema)?.map(typeOfValue) ?? [schema.type ?? TYPES].flat()).map((type) =>
        type.replace('integer', 'number'),
      );
    if (!typesOf(a).some((type) => typesOf(b).includes(type))) return true;
    const [these, those] = [valuesOf(a), valuesOf(b)];
    if (these && those) return these.every((value) => typeof value !== 'object' && !those.includes(value));
    const tags: string[] = isInner || a.type !== 'object' ? [] : (a.required ?? []);
    return tags.some(
      (name) => b.required?.includes(name) && this.#areApart([a.properties?.[name], b.properties?.[name]], path, true),
    );
  }

  #alternatives(schema: Schema, keyword: string, path: string, direct: string[]): string {
    allowOnly(schema, path, [keyword]);
    const branches: Schema[] = schema[keyword];
    const choices = branches.map((branch, i) => this.value(branch, `${path}/${keyword}/${i}`, direct));
    const overlap = (branch: Schema, i: number): boolean =>
      branches.slice(0, i).some((other) => !this.#areApart([branch, other], path));
    if (keyword === 'oneOf' && branches.some(overlap))
      throw unenforceable(path, 'a value may fit two of oneOf: use anyOf');
    return anyOf(choices);
  }

  #object(schema: Schema, path: string): string {
    const { properties = {}, required = [], additionalProperties = true, propertyNames = {} } = schema;
    const nameSchema = propertyNames.$ref ? this.#target(propertyNames.$ref, path) : propertyNames;
    const names = [...new Set<string>([...Object.keys(properties), ...required])];
    const other = (): string => this.value(additionalProperties, `${path}/additionalProperties`);
    if (names.length === 0 && additionalProperties !== false) {
      const member = `${this.value({ ...nameSchema, type: 'string' }, `${path}/propertyNames`)} colon ${other()}`;
      return `"{" (space ${member} (comma ${member})* space)? "}"`;
    }
    const restrictsNames = keywordsOf(nameSchema).some((key) => key !== 'type');
    if (restrictsNames && !names.every((name) => valuesOf(nameSchema)?.includes(name))) {
      throw unenforceable(path, 'propertyNames must list each of the properties');
    }
    // The properties come in their order. `after` follows a member, and `first` has the choices for the first one.
    let after = '""';
    let first = ['""'];
    for (const name of names.filter((each) => properties[each] !== false || required.includes(each)).reverse()) {
      const value = Object.hasOwn(properties, name)
        ? this.value(properties[name], `${path}/properties/${name}`)
        : other();
      const member = this.#define(() => `${literal(JSON.stringify(name))} colon ${value}`);
      const isRequired = required.includes(name);
      first = [`space ${member} ${after} space`, ...(isRequired ? [] : first)];
      after = this.#define(() => `(comma ${member})${isRequired ? '' : '?'} ${after}`);
    }
    return `"{" ${anyOf(first)} "}"`;
  }

  #array(schema: Schema, path: string): string {
    const { items = true, prefixItems = [], minItems = 0, maxItems = Infinity } = schema;
    const most = Math.min(
      items === false ? prefixItems.length : Infinity,
      maxItems < Infinity ? Math.min(maxItems, MOST_COUNT) : Infinity,
    );
    if (minItems > most) throw unenforceable(path, 'no array has that many items');
    if (most === 0) return '"[]"';
    const item = items === false ? '' : this.value(items, `${path}/items`);
    const listed: string[] = prefixItems
      .slice(0, most)
      .map((each: Schema, i: number) => this.value(each, `${path}/prefixItems/${i}`));
    if (listed.length === 0) listed.push(item);
    const more = repeat(`(comma ${item})`, Math.max(minItems - listed.length, 0), most - listed.length);
    const body = `space ${listed.join(' comma ')} ${more} space`;
    return `"[" (${body})${minItems === 0 ? '?' : ''} "]"`;
  }

  #string(schema: Schema, path: string): string {
    const { format, minLength = 0, maxLength = Infinity } = schema;
    if (minLength > maxLength) throw unenforceable(path, 'no string has that length');
    // A pattern says exactly what its format only names.
    const pattern = schema.pattern ?? (Object.hasOwn(FORMATS, format) ? FORMATS[format] : undefined);
    if (pattern !== undefined) {
      const most = maxLength === Infinity ? maxLength : Math.min(maxLength, MOST_COUNT);
      const text = stringsMatching(pattern, [minLength, most], path, (body) => this.#define(() => body));
      return `"\\"" ${text} "\\""`;
    }
    if (format !== undefined && !FREE_FORMATS.includes(format)) {
      throw unenforceable(path, `the format ${describe(format)} is not one of ${Object.keys(FORMATS).join(', ')}`);
    }
    if (minLength === 0 && maxLength === Infinity) return 'string';
    if (maxLength === Infinity) return `"\\"" ${repeat('character', minLength, minLength)} rest`;
    return `"\\"" ${repeat('character', minLength, Math.min(maxLength, MOST_COUNT))} "\\""`;
  }

  #ofType(type: string, schema: Schema, path: string): string {
    if (type === 'object') return this.#object(schema, path);
    if (type === 'array') return this.#array(schema, path);
    if (type === 'string') return this.#string(schema, path);
    if (type === 'boolean' || type === 'null') return type === 'null' ? '"null"' : '"true" | "false"';
    if (!BOUNDS.some((name) => name in schema)) return type;
    const numbers = numbersWithin(schema, type === 'integer');
    if (numbers === undefined) throw unenforceable(path, `no ${type} of up to 15 digits lies within the bounds`);
    return numbers;
  }

  /** Returns the name of a rule. */
  value(schema: Schema | true, path: string, direct: string[] = []): string {
    if (schema === true) return 'any';
    check(schema, path);
    if (path.split('/').length > MOST_DEPTH) throw unenforceable(path, 'it is nested too deeply');
    const keywords = keywordsOf(schema);
    if (keywords.length === 0) return 'any';
    return this.#define(() => {
      if ('$ref' in schema) {
        allowOnly(schema, path, ['$ref']);
        return this.#reference(schema.$ref, path, direct);
      }
      const combiner = ['allOf', 'anyOf', 'oneOf'].find((keyword) => keyword in schema);
      if (combiner) return this.#alternatives(schema, combiner, path, direct);
      const values = valuesOf(schema)?.filter((value) => fitsType(value, schema));
      if (values) {
        allowOnly(schema, path, ['const' in schema ? 'const' : 'enum', 'type']);
        if (values.length === 0) throw unenforceable(path, 'none of the values has the type');
        return anyOf(values.map((value) => literal(JSON.stringify(value))));
      }
      // Without a type, the keywords say which is meant.
      const types = new Set<string>([schema.type ?? keywords.map((key) => KEYWORDS[key][0])].flat());
      if (types.size === 0) throw unenforceable(path, 'it has no type');
      return anyOf([...types].map((type) => this.#ofType(type, schema, path)));
    });
  }
}

/** Throws `unsupported`, with the place and the keyword, for what it cannot enforce. */
export function grammarOf(schema: object | boolean): string {
  const translation = new Translation(schema as Schema);
  const root = translation.value(schema as Schema, '#');
  return [`root ::= ${root}`, BASICS, ...translation.rules].join('\n');
}
