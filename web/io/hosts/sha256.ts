// Web Crypto cannot hash a file piece by piece. The build puts the library's code here.
export { sha256 } from '@noble/hashes/sha2.js';
