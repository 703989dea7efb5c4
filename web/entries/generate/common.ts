export { WeftError, type WeftErrorCode } from '../../base/error.js';
export type { Generator } from '../../generate/generator.js';
export type { Completion, GenerateOptions, GeneratorOptions, Message, Piece, Prompt } from '../../generate/types.js';
