// Shows what worker.js reports as it trains.
import { byId, element, Status } from '../shared/page.js';

const SHOWN = 48;
const SMOOTHING = 10;
/** The loss at the top and the bottom of the chart, as powers of ten. */
const [TOP, BOTTOM] = [0.6, -3.4];

/** @type {(loss: number) => number} from 0 at the top of the chart to 1 at its bottom */
const depthOf = (loss) => Math.min(Math.max((TOP - Math.log10(loss)) / (TOP - BOTTOM), 0), 1);

/** @type {(numbers: number[]) => number} */
const mean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;

function drawGrid() {
  const add = (tag, attributes) => {
    const made = document.createElementNS(byId('grid').namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return byId('grid').appendChild(made);
  };
  for (const loss of [1, 0.1, 0.01, 0.001]) {
    const y = `${100 * depthOf(loss)}%`;
    add('line', { x2: '100%', y1: y, y2: y });
    add('text', { y, dy: -4 }).append(loss);
  }
}

/** @param {{ pixels: number[], digit: number, guess: number }} sample */
function tile({ pixels, digit, guess }) {
  const canvas = element('canvas', { width: 8, height: 8 });
  const ink = Uint8ClampedArray.from(pixels.flatMap((value) => [0, 0, 0, 255 * value]));
  canvas.getContext('2d').putImageData(new ImageData(ink, 8), 0, 0);
  const right = guess === digit;
  return element('li', { className: right ? '' : 'failed' }, canvas, right ? `${guess}` : `${guess} ≠ ${digit}`);
}

const status = new Status('status');

/** @type {Worker | undefined} */
let worker;

const handlers = {
  progress({ losses, steps, samples, seconds }) {
    const means = losses.map((_, step) => mean(losses.slice(Math.max(step + 1 - SMOOTHING, 0), step + 1)));
    byId('curve').setAttribute('points', means.map((loss, step) => `${step / steps},${depthOf(loss)}`).join(' '));
    byId('loss').textContent = means.at(-1).toFixed(4);
    const wrong = samples.filter(({ digit, guess }) => digit !== guess);
    const right = samples.filter(({ digit, guess }) => digit === guess);
    byId('accuracy').textContent = `${((100 * right.length) / samples.length).toFixed(1)}% of ${samples.length} right`;
    byId('digits').replaceChildren(...[...wrong, ...right].slice(0, SHOWN).map(tile));
    const done = losses.length === steps ? 'Trained for' : `Training: ${losses.length} of`;
    status.show(`${done} ${steps} steps, in ${seconds.toFixed(1)} s`);
  },
  trained({ onnx }) {
    URL.revokeObjectURL(byId('download').href);
    Object.assign(byId('download'), { href: URL.createObjectURL(new Blob([onnx])), hidden: false });
    stop();
  },
  failed({ message }) {
    stop();
    status.fail(new Error(message), train);
  },
};

function stop() {
  worker.onmessage = null;
  worker.terminate();
  worker = undefined;
  byId('toggle').textContent = 'Train again';
}

function train() {
  worker = new Worker('worker.js', { type: 'module' });
  worker.onmessage = ({ data }) => handlers[data.type](data);
  worker.onerror = ({ message }) => handlers.failed({ message: message || 'The worker did not load' });
  byId('toggle').textContent = 'Stop';
  byId('download').hidden = true;
  byId('curve').removeAttribute('points');
  for (const id of ['loss', 'accuracy', 'digits']) byId(id).replaceChildren();
  status.show('Starting…');
}

byId('toggle').onclick = () => {
  if (!worker) return train();
  stop();
  status.show('Stopped');
};

drawGrid();
train();
