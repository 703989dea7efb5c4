import { byId } from '../page.js';

const image = byId('graph');

/** @type {Worker | undefined} */
let worker;

function zoom() {
  const drawing = byId('drawing');
  const middle = (drawing.scrollTop + drawing.clientHeight / 2) / drawing.scrollHeight;
  const wasAtTop = drawing.scrollTop === 0;
  image.width = image.naturalWidth * byId('zoom').value;
  drawing.scrollLeft = (drawing.scrollWidth - drawing.clientWidth) / 2;
  if (!wasAtTop) drawing.scrollTop = middle * drawing.scrollHeight - drawing.clientHeight / 2;
}

byId('zoom').oninput = zoom;
image.onload = () => {
  image.hidden = false;
  zoom();
};

/**
 * Shows the graph as an image, in which nothing that a model's names hold can run or load anything.
 * @param {string} dot
 */
export function drawGraph(dot) {
  worker?.terminate();
  URL.revokeObjectURL(image.src);
  image.hidden = true;
  byId('layout').textContent = 'Laying out…';
  worker = new Worker(new URL('layout.js', import.meta.url), { type: 'module' });
  worker.onmessage = ({ data: { svg, failure }, target }) => {
    target.terminate();
    byId('layout').textContent = svg ? '' : `Cannot draw it: ${failure}`;
    if (svg) image.src = URL.createObjectURL(new Blob([svg], { type: 'image/svg+xml' }));
  };
  worker.postMessage(dot);
}
