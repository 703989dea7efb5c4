// Runs a chat template, which comes with a model and so is not trusted. The library gives it no way out of the
// interpreter, and this bounds its time and memory.
import { WeftError, wrapError } from '../../base/error.js';
import { Environment, Interpreter, type RuntimeValue, Template } from '../libraries/jinja.js';
import { asPythonPrints } from './python.js';

// A step is an expression, a value within its result, or so many characters of that.
const STEPS = 2_000_000;
const STEPS_FOR_EACH_CHARACTER = 50;
const CHARACTERS_IN_A_STEP = 8;
const MOST_RANGE = 100_000;
const MOST_TEMPLATE_CHARACTERS = 2 ** 20;

function tooCostly(): WeftError {
  return new WeftError('limit', "the model's chat template takes too long, or makes too much text");
}

function range(...bounds: number[]): number[] {
  const [start, stop, step = 1] = bounds.length === 1 ? [0, bounds[0]] : bounds;
  const length = Math.max(Math.ceil((stop - start) / step), 0);
  if (!(length <= MOST_RANGE)) throw tooCostly();
  return Array.from({ length }, (_, i) => start + i * step);
}

const GLOBALS = {
  true: true,
  false: false,
  none: null,
  True: true,
  False: false,
  None: null,
  range,
  // The library has it only among the globals that its own `render` sets.
  strftime_now: (format: string) => new Template('{{ strftime_now(format) }}').render({ format }),
  raise_exception(message: unknown): never {
    throw new WeftError('invalid-input', `the chat template refuses these messages: ${String(message).slice(0, 500)}`);
  },
};

class BoundedInterpreter extends Interpreter {
  readonly #given: Set<unknown>;
  #steps: number;

  /** `given` are the values of the template's variables, which it costs nothing to name. */
  constructor(environment: Environment, given: Set<unknown>, steps: number) {
    super(environment);
    this.#given = given;
    this.#steps = steps;
  }

  override evaluate(statement: unknown, environment: Environment): RuntimeValue {
    const result = super.evaluate(statement, environment);
    // A list that holds another twice is charged for both, as printing it would take that long.
    const pending = [result];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { value } = next;
      this.#steps -= typeof value === 'string' ? 1 + value.length / CHARACTERS_IN_A_STEP : 1;
      if (this.#steps < 0) throw tooCostly();
      if (this.#given.has(next) || !(Array.isArray(value) || value instanceof Map)) continue;
      for (const item of value.values()) pending.push(item);
    }
    // The library prints a value with this.
    if (typeof result.value === 'boolean' || typeof result.value === 'object') {
      result.toString = () => asPythonPrints(result) ?? '';
    }
    return result;
  }

  override applyFilter(operand: RuntimeValue, filter: { value?: unknown }, environment: Environment): RuntimeValue {
    const text = filter.value === 'string' ? asPythonPrints(operand) : undefined;
    return text === undefined ? super.applyFilter(operand, filter, environment) : new Environment().set('text', text);
  }
}

export class ChatTemplate {
  readonly source: string;
  #parsed: Template | undefined;

  constructor(source: string) {
    this.source = source;
  }

  render(variables: Record<string, unknown>): string {
    try {
      if (this.source.length > MOST_TEMPLATE_CHARACTERS) throw tooCostly();
      this.#parsed ??= new Template(this.source);
      const environment = new Environment();
      const given = Object.entries({ ...variables, ...GLOBALS }).map(([name, value]) => environment.set(name, value));
      const steps = STEPS + STEPS_FOR_EACH_CHARACTER * JSON.stringify(variables).length;
      return String(new BoundedInterpreter(environment, new Set(given), steps).run(this.#parsed.parsed).value);
    } catch (error) {
      throw wrapError('invalid-model', "the model's chat template failed", error);
    }
  }
}
