// Runs before a page shows. Clicks and files that come before its modules have loaded wait here until they have.
{
  /** @type {(() => void)[] | undefined} */
  let waiting = [];
  const whenStarted = (action) => (waiting ? waiting.push(action) : action());

  addEventListener('started', () => {
    const actions = waiting;
    waiting = undefined;
    for (const action of actions) action();
  });

  addEventListener(
    'click',
    (event) => {
      const button = event.target.closest('button');
      // The second half of a double click would hit whatever has taken the first one's place.
      const isRepeat = event.detail > 1;
      if (!button || !(waiting || isRepeat)) return;
      event.preventDefault();
      event.stopPropagation();
      if (!isRepeat) whenStarted(() => button.click());
    },
    { capture: true },
  );

  // Enter in a box with `data-sends` presses the button of that id.
  addEventListener('keydown', (event) => {
    const id = event.target.dataset?.sends;
    if (!id || event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    document.getElementById(id).click();
  });

  // What is typed but not yet stored survives a reload.
  const draftKey = `draft of ${location.pathname}`;
  addEventListener('pagehide', () => sessionStorage.setItem(draftKey, document.getElementById('draft')?.value ?? ''));
  addEventListener('DOMContentLoaded', () => {
    const draft = document.getElementById('draft');
    if (draft) draft.value ||= sessionStorage.getItem(draftKey) ?? '';
  });

  /** Files that are chosen, dropped or pasted anywhere all become the event `files`. */
  const offer = ([...detail]) =>
    detail.length > 0 && whenStarted(() => dispatchEvent(new CustomEvent('files', { detail })));

  addEventListener('change', ({ target }) => {
    if (target.type !== 'file') return;
    offer(target.files);
    target.value = '';
  });
  addEventListener('paste', (event) => offer(event.clipboardData.files));
  for (const type of ['dragover', 'dragleave', 'drop']) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes('Files')) return;
      event.preventDefault();
      document.body.classList.toggle('dragging', type === 'dragover');
      if (type === 'drop') offer(event.dataTransfer.files);
    });
  }
}
