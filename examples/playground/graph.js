// Shows a model's graph, keeps some of it in view, and finds names in it.
import { byId, Status } from '../shared/page.js';

/** @typedef {{ text: string, x: number, y: number, width: number, height: number }} Box its middle and size, from 0 to 1 */

const [view, image, marker] = ['drawing', 'graph', 'marker'].map(byId);
const status = new Status('layout');

/** @type {Worker | undefined} */
let worker;
/** @type {Box[]} from the top down */
let boxes = [];
let [matchIndex, lastTop] = [0, 0];

/** @param {{ x: number, y: number }} point which goes to the middle of the view */
function centre({ x, y }) {
  image.width = image.naturalWidth * byId('zoom').value;
  view.scrollTo(x * image.width - view.clientWidth / 2, y * image.height - view.clientHeight / 2);
}

const middle = () => ({
  x: (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth,
  y: (view.scrollTop + view.clientHeight / 2) / view.scrollHeight,
});

/** A deep graph drifts sideways, so scrolling down would leave it behind. */
function follow() {
  if (view.scrollTop === lastTop) return;
  lastTop = view.scrollTop;
  const { x, y } = middle();
  const level = boxes.filter((box) => Math.abs(box.y - y) * image.height < view.clientHeight / 2);
  const [nearest] = level.sort((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
  if (nearest && Math.abs(nearest.x - x) * image.width > view.clientWidth / 2) centre({ x: nearest.x, y });
}

/** @param {number} index among the matches */
function find(index) {
  const wanted = byId('find').value.trim().toLowerCase();
  const matches = wanted ? boxes.filter(({ text }) => text.toLowerCase().includes(wanted)) : [];
  marker.hidden = matches.length === 0;
  if (marker.hidden) return status.show(wanted && 'No node has that name');
  matchIndex = index % matches.length;
  const { x, y, width, height, text } = matches[matchIndex];
  const place = { left: x - width / 2, top: y - height / 2, width, height };
  for (const [side, share] of Object.entries(place)) marker.style[side] = `${100 * share}%`;
  centre({ x, y });
  status.show(`${matchIndex + 1} of ${matches.length}: ${text.split('\n', 2).join(' ')}`);
}

/**
 * @param {string} svg
 * @returns {Box[]}
 */
function boxesIn(svg) {
  const drawing = new DOMParser().parseFromString(svg, 'image/svg+xml').documentElement;
  const [, , width, height] = drawing.getAttribute('viewBox').split(' ').map(Number);
  const [left, top] = drawing
    .querySelector('g')
    .getAttribute('transform')
    .match(/translate\((.*)\)/)[1]
    .split(' ')
    .map(Number);
  const boxOf = (node) => {
    const shape = node.querySelector('ellipse, path');
    const [cx, cy, rx, ry] = ['cx', 'cy', 'rx', 'ry'].map((name) => Number(shape.getAttribute(name)));
    const corners = shape
      .getAttribute('d')
      ?.match(/-?[\d.]+/g)
      .map(Number) ?? [cx - rx, cy - ry, cx + rx, cy + ry];
    const [[x1, x2], [y1, y2]] = [0, 1]
      .map((axis) => corners.filter((_, i) => i % 2 === axis))
      .map((all) => [Math.min(...all), Math.max(...all)]);
    return {
      text: Array.from(node.querySelectorAll('text'), (line) => line.textContent).join('\n'),
      x: (left + (x1 + x2) / 2) / width,
      y: (top + (y1 + y2) / 2) / height,
      width: (x2 - x1) / width,
      height: (y2 - y1) / height,
    };
  };
  return Array.from(drawing.querySelectorAll('.node'), boxOf).sort((a, b) => a.y - b.y);
}

/** @param {string} svg */
function show(svg) {
  image.onload = () => {
    boxes = boxesIn(svg);
    image.hidden = false;
    if (boxes.length > 0) centre(boxes[0]);
    find(0);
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
  [image.onload, image.hidden, marker.hidden, boxes] = [null, true, true, []];
  status.show('Laying out…');
  const fail = (reason) => status.fail(new Error(`Cannot draw it: ${reason}`), () => drawGraph(dot));
  worker = new Worker(new URL('layout.js', import.meta.url), { type: 'module' });
  worker.onerror = () => fail('its worker did not load');
  worker.onmessage = ({ data: { svg, failure }, target }) => {
    target.terminate();
    if (svg) show(svg);
    else fail(failure);
  };
  worker.postMessage(dot);
}

view.onscroll = follow;
byId('zoom').oninput = () => centre(middle());
byId('find').oninput = () => find(0);
byId('find').onkeydown = ({ key }) => key === 'Enter' && find(matchIndex + 1);
byId('next').onclick = () => find(matchIndex + 1);
