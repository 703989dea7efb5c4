import { byId } from '../page.js';

const view = byId('drawing');
const image = byId('graph');

/** @type {Worker | undefined} */
let worker;

/**
 * Sizes the image, with one point of it in the middle of the view.
 * @param {number} x from 0 at its left to 1 at its right
 * @param {number} y likewise, from its top
 */
function zoomAround(x, y) {
  image.width = image.naturalWidth * byId('zoom').value;
  view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
}

byId('zoom').oninput = () =>
  zoomAround(
    (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth,
    (view.scrollTop + view.clientHeight / 2) / view.scrollHeight,
  );

/** @param {string} svg */
function show(svg) {
  // A large graph is mostly blank, so the view starts at its first input.
  const drawing = new DOMParser().parseFromString(svg, 'image/svg+xml').documentElement;
  const { width, height } = drawing.viewBox.baseVal;
  const input = drawing.querySelector('ellipse');
  image.onload = () => {
    image.hidden = false;
    // Graphviz measures upwards from the bottom, in negative numbers.
    if (input) zoomAround(input.cx.baseVal.value / width, 1 + input.cy.baseVal.value / height);
  };
  image.src = URL.createObjectURL(new Blob([svg], { type: 'image/svg+xml' }));
}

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
    if (svg) show(svg);
  };
  worker.postMessage(dot);
}
