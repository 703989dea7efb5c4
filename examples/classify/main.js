// Classifies a photo with ResNet-50.
import { byId, entry, fetchFile, Newest, onFiles, Status } from '../shared/page.js';
import { load, tensor } from '../weftnn/index.js';

// As in the model's preprocessor_config.json.
const SIZE = 224;
const CROP = 0.875;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

const PREVIEW_SIZE = 900;
const GUESSES_SHOWN = 5;

/**
 * The middle of the image, normalised, with a plane for each colour.
 * @param {ImageBitmap} image
 * @returns {import('weftnn').Tensor}
 */
function toPixels(image) {
  const context = new OffscreenCanvas(SIZE, SIZE).getContext('2d');
  const side = Math.min(image.width, image.height) * CROP;
  Object.assign(context, { fillStyle: 'white', imageSmoothingQuality: 'high' }).fillRect(0, 0, SIZE, SIZE);
  context.drawImage(image, (image.width - side) / 2, (image.height - side) / 2, side, side, 0, 0, SIZE, SIZE);
  const rgba = context.getImageData(0, 0, SIZE, SIZE).data;
  const area = SIZE * SIZE;
  const planes = Float32Array.from({ length: 3 * area }, (_, i) => {
    const colour = Math.floor(i / area);
    return (rgba[4 * (i % area) + colour] / 255 - MEAN[colour]) / DEVIATION[colour];
  });
  return tensor(planes, [1, 3, SIZE, SIZE]);
}

/** @param {ImageBitmap} image */
function showPhoto(image) {
  const scale = PREVIEW_SIZE / Math.max(image.width, image.height);
  const [width, height] = [image.width * scale, image.height * scale];
  Object.assign(byId('photo'), { width, height, hidden: false }).getContext('2d').drawImage(image, 0, 0, width, height);
}

const [status, photos] = [new Status('status'), new Newest()];

const classifier = status.insist(async () => {
  const labels = await (await fetchFile('../models/resnet/labels.json')).json();
  const model = await load('../models/resnet/model.onnx', { cache: true, onProgress: status.onDownload });
  status.show('Ready');
  return { model, labels };
});

/**
 * @param {File} file
 * @param {AbortSignal} signal
 */
async function classify(file, signal) {
  byId('guesses').replaceChildren();
  byId('photo').hidden = true;
  const image = await createImageBitmap(file).catch(() => undefined);
  signal.throwIfAborted();
  if (image) showPhoto(image);
  const pixels = image && toPixels(image);
  image?.close();

  // Until the model has loaded, the status is its own.
  const { model, labels } = await classifier;
  signal.throwIfAborted();
  if (!pixels) throw new Error(`${file.name} is not an image that this browser can read`);
  status.show(`Classifying ${file.name}…`);
  const start = performance.now();
  const { probabilities } = await model.run({ pixels }, { signal });
  status.show(`Classified ${file.name} in ${(performance.now() - start).toFixed(0)} ms`);

  const guesses = Array.from(probabilities.data, (share, i) => {
    const [title, ...synonyms] = labels[i].split(', ');
    return { title, detail: synonyms.join(', '), figure: `${(share * 100).toFixed(1)}%`, share };
  }).sort((a, b) => b.share - a.share);
  byId('guesses').replaceChildren(...guesses.slice(0, GUESSES_SHOWN).map(entry));
}

onFiles(([file]) => classify(file, photos.start()).catch((error) => status.fail(error)));
