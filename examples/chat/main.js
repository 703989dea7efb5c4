// A conversation with a language model. What the model writes only ever becomes text.
import { byId, counted, element, Status } from '../shared/page.js';
import { hasModel, model } from './model.js';
import { keep, recall } from './store.js';

/** @typedef {{ role: 'user' | 'assistant', content: string }} Message */

// What a closed tab can lose of an answer.
const SAVING_INTERVAL_MS = 1000;

const status = new Status('answer-status');
const otherTabs = new BroadcastChannel('chat');

/** @type {Message[]} */
let messages = [];
/** @type {AbortController | undefined} */
let answering;

/** @param {Message[]} shown */
function show(shown) {
  messages = shown;
  byId('messages').replaceChildren(
    ...shown.map(({ role, content }) => element('li', { className: `card ${role}` }, content)),
  );
}

async function save() {
  try {
    await keep('messages', messages);
    otherTabs.postMessage('changed');
  } catch (error) {
    status.fail(new Error(`This chat is not being saved: ${error.message || error.name}`), save);
  }
}

/**
 * Shows the answer as it comes. Until its first token, an earlier answer stays.
 * @param {Message[]} asked
 * @param {AbortSignal} signal
 * @param {object} sampling
 */
async function stream(asked, signal, sampling) {
  status.show(hasModel() ? 'Reading…' : 'Waiting for a model…');
  const stopped = new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  const llm = await Promise.race([model(), stopped]);
  const reply = { role: 'assistant', content: '' };
  let [count, first, saved] = [0, 0, 0];
  const pieces = llm.generate(asked, { ...sampling, signal });
  let next = await pieces.next();
  for (; !next.done; next = await pieces.next()) {
    const now = performance.now();
    if (count++ === 0) {
      first = now;
      show([...asked, reply]);
    }
    const isFollowed = status.line.getBoundingClientRect().top < innerHeight;
    reply.content += next.value.text;
    byId('messages').lastChild.append(next.value.text);
    const speed = now > first ? `, ${((1000 * (count - 1)) / (now - first)).toFixed(1)} tokens a second` : '';
    status.progress(`${counted(count, 'token')}${speed}`);
    if (isFollowed) status.line.scrollIntoView({ block: 'nearest' });
    if (now - saved < SAVING_INTERVAL_MS) continue;
    saved = now;
    save();
  }
  if (next.value.finish === 'length') status.progress("The model's context is full: start a new chat");
  else if (count === 0) status.progress('The model gave no answer');
}

/** @param {AbortController | undefined} controller */
function setAnswering(controller) {
  answering = controller;
  byId('send').textContent = controller ? 'Stop' : 'Send';
  byId('draft').dataset.sends = controller ? '' : 'send';
}

/** A message that does not fit the model's context returns to the box. */
function takeBack({ message }) {
  if (messages.at(-1)?.role === 'user') {
    byId('draft').value = `${messages.at(-1).content}\n${byId('draft').value}`.trim();
    show(messages.slice(0, -1));
  }
  status.fail(new Error(`Shorten your message, or start a new chat: ${message}`));
}

/** Answers the user's last message. */
async function answer(sampling = {}) {
  const asked = messages.slice(0, messages.findLastIndex(({ role }) => role === 'user') + 1);
  if (asked.length === 0) return status.show('Write a message first');
  answering?.abort();
  const own = new AbortController();
  setAnswering(own);
  await stream(asked, own.signal, sampling).catch((error) =>
    error.code === 'limit' ? takeBack(error) : status.fail(error, () => answer(sampling)),
  );
  if (answering !== own) return;
  setAnswering(undefined);
  await save();
}

function send() {
  const content = byId('draft').value.trim();
  if (!content) return status.show('Write a message first');
  // Templates want the two to take turns, so a message that got no answer is added to.
  const unanswered = messages.at(-1)?.role === 'user' ? `${messages.pop().content}\n\n` : '';
  show([...messages, { role: 'user', content: unanswered + content }]);
  byId('draft').value = '';
  answer();
  save();
}

byId('send').onclick = () => {
  if (!answering) return send();
  answering.abort();
  status.progress('Stopped');
};

// A model whose own default is greedy would only say the same again.
byId('regenerate').onclick = () => answer({ temperature: 0.7, topP: 0.9 });

byId('restart').onclick = () => {
  answering?.abort();
  const earlier = messages;
  const replace = (others, ...said) => {
    show(others);
    status.show(...said);
    save();
  };
  if (earlier.length > 0) replace([], 'Started a new chat', { label: 'Undo', run: () => replace(earlier, '') });
};

const restore = async () => answering || show((await recall('messages')) ?? []);
otherTabs.onmessage = restore;
await restore();
