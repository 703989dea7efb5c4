// The build puts the library's code here.
export { Tokenizer } from '@huggingface/tokenizers';
