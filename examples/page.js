// What the example pages share. Text from files and models only ever becomes text nodes.

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => document.getElementById(id);

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * A list item. `share`, from 0 to 1, fills that much of it as a bar.
 * @param {{ title: string, detail?: string, figure?: string, share?: number }} content
 * @returns {HTMLElement}
 */
export function entry({ title, detail = '', figure = '', share = 0 }) {
  const text = element('div', {}, element('span', { className: 'title' }, title), element('small', {}, detail));
  const item = element('li', { className: 'card entry bar' }, text, element('span', { className: 'number' }, figure));
  item.style.setProperty('--share', `${Math.max(share, 0) * 100}%`);
  return item;
}

/** @param {string | Error} message */
export function showStatus(message) {
  const failed = message instanceof Error;
  Object.assign(byId('status'), { textContent: failed ? message.message : message, className: failed ? 'failed' : '' });
}

/** @param {import('weftnn').Progress} progress */
export function showProgress({ loaded, total }) {
  const megabytes = (bytes) => (bytes / 1e6).toFixed(0);
  showStatus(`Loading the model: ${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ''} MB`);
}

let lastAction = Promise.resolve();

/**
 * Runs the page's actions one at a time, so that a slow one never overwrites a later one, and shows their errors.
 * @param {() => Promise<unknown>} action
 */
export function act(action) {
  lastAction = lastAction.then(action).catch(showStatus);
}

/**
 * Listens for files that are chosen, or dropped or pasted anywhere on the page.
 * @param {(files: File[]) => Promise<unknown>} open
 */
export function onFiles(open) {
  const take = ([...files]) => files.length > 0 && act(() => open(files));
  byId('files').addEventListener('change', ({ target }) => {
    take(target.files);
    target.value = '';
  });
  addEventListener('paste', (event) => take(event.clipboardData.files));
  for (const type of ['dragover', 'dragleave', 'drop']) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes('Files')) return;
      event.preventDefault();
      document.body.classList.toggle('dragging', type === 'dragover');
      if (type === 'drop') take(event.dataTransfer.files);
    });
  }
}

/**
 * @param {string} url
 * @returns {Promise<Response>}
 */
export async function fetchFile(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: HTTP ${response.status}`);
  return response;
}
