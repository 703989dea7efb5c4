// The build puts the library's code here. Its own declarations of the interpreter do not resolve in an ES module.
import { Environment as LibraryEnvironment, Interpreter as LibraryInterpreter } from '@huggingface/jinja';

export { Template } from '@huggingface/jinja';

export interface RuntimeValue {
  type: string;
  value: unknown;
}

export interface Environment {
  set(name: string, value: unknown): RuntimeValue;
}

export interface Interpreter {
  run(program: unknown): RuntimeValue;
  evaluate(statement: unknown, environment: Environment): RuntimeValue;
  applyFilter(operand: RuntimeValue, filter: { value?: unknown }, environment: Environment): RuntimeValue;
}

export const Environment: new () => Environment = LibraryEnvironment;
export const Interpreter: new (environment: Environment) => Interpreter = LibraryInterpreter;
