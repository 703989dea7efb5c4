// Classifies a photo with ResNet-50.
import { act, byId, entry, fetchFile, onFiles, showProgress, showStatus } from '../page.js';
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

const classifier = Promise.all([
  load('../models/resnet/model.onnx', { cache: true, onProgress: showProgress }),
  fetchFile('../models/resnet/labels.json').then((response) => response.json()),
]);
act(() => classifier.then(() => showStatus('Ready')));

onFiles(async ([file]) => {
  const [model, labels] = await classifier;
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read`);
  });
  showPhoto(image);
  const pixels = toPixels(image);
  image.close();

  const start = performance.now();
  const { probabilities } = await model.run({ pixels });
  showStatus(`Classified ${file.name} in ${(performance.now() - start).toFixed(0)} ms`);

  const guesses = Array.from(probabilities.data, (share, i) => {
    const [title, ...synonyms] = labels[i].split(', ');
    return { title, detail: synonyms.join(', '), figure: `${(share * 100).toFixed(1)}%`, share };
  }).sort((a, b) => b.share - a.share);
  byId('guesses').replaceChildren(...guesses.slice(0, GUESSES_SHOWN).map(entry));
});
