// The worker that holds a contestant for polling-page.js.
import { answer } from './calls.js';
import * as contestant from './contestant.js';

globalThis.onmessage = async ({ data }) => postMessage(await answer(contestant, data));
postMessage('ready');
