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

/** @type {(label: string, onclick: () => unknown, properties?: object) => HTMLElement} */
export const button = (label, onclick, properties) =>
  element('button', { type: 'button', onclick, ...properties }, label);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** @typedef {{ label: string, run: () => unknown }} Action */

/** A line of feedback, which belongs beside the control that it tells of. */
export class Status {
  #text = element('span', {});
  #button = button('', () => {}, { hidden: true });

  /** @param {string} id */
  constructor(id) {
    this.line = byId(id);
    this.#text.append(this.line.textContent);
    this.line.tabIndex = -1;
    this.line.replaceChildren(this.#text, this.#button);
  }

  /**
   * @param {string} text
   * @param {Action} [action] offered beside it
   */
  show(text, action) {
    this.line.classList.remove('failed');
    this.#text.textContent = text;
    if (!action && document.activeElement === this.#button) this.line.focus();
    // Its text is left alone if it can be, since replacing that between a press and its release would lose the click.
    if (action && this.#button.textContent !== action.label) this.#button.textContent = action.label;
    Object.assign(this.#button, { hidden: !action, onclick: action?.run });
  }

  /**
   * Like `show`, but leaves an error standing.
   * @param {string} text
   * @param {Action} [action]
   */
  progress(text, action) {
    if (!this.line.classList.contains('failed')) this.show(text, action);
  }

  /** For the option `onProgress`. */
  onDownload = ({ loaded, total }) => {
    const megabytes = (bytes) => (bytes / 1e6).toFixed(0);
    this.progress(`Loading the model: ${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ''} MB`);
  };

  /**
   * Work that was stopped has not failed.
   * @param {Error} error
   * @param {() => unknown} [retry]
   */
  fail(error, retry) {
    if (error.name === 'AbortError') return;
    const message = error.name === 'QuotaExceededError' ? "This browser's storage is full" : error.message;
    this.show(message, retry && { label: 'Retry', run: retry });
    this.line.classList.add('failed');
  }

  /**
   * Does the work, and offers to do it again each time that it fails. What waits for it is then only late.
   * @template T
   * @param {() => Promise<T>} work
   * @returns {Promise<T>}
   */
  async insist(work) {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        await new Promise((resolve) => this.fail(error, resolve));
        this.show('Trying again…');
      }
    }
  }
}

/** Work of which only the newest counts. */
export class Newest {
  #controller = new AbortController();

  /** @returns {AbortSignal} for new work, having aborted the last */
  start() {
    this.stop();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }

  stop() {
    this.#controller.abort();
  }
}

/**
 * Listens for files that are chosen, dropped or pasted. See early.js.
 * @param {(files: File[]) => unknown} open
 */
export const onFiles = (open) => addEventListener('files', ({ detail }) => open(detail));

/**
 * @param {string} url
 * @returns {Promise<Response>}
 */
export async function fetchFile(url) {
  const response = await fetch(url).catch((cause) => {
    throw new Error(`cannot fetch ${url}: the server is out of reach`, { cause });
  });
  if (!response.ok) throw new Error(`cannot fetch ${url}: HTTP ${response.status}`);
  return response;
}
