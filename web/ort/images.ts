// Converts between pixels and the planes of a float tensor.

type Levels = number | readonly number[];

export interface ImageOptions {
  /** A tensor holds (pixel + bias) / mean. By default the mean is 255 and the bias 0. */
  norm?: { mean?: Levels; bias?: Levels };
  tensorLayout?: 'NCHW' | 'NHWC';
}

export interface FromImageOptions extends ImageOptions {
  tensorFormat?: 'RGB' | 'RGBA' | 'BGR' | 'RBG';
  resizedWidth?: number;
  resizedHeight?: number;
}

export interface ToImageOptions extends ImageOptions {
  /** The order of the tensor's channels. */
  format?: 'RGB' | 'RGBA' | 'BGR' | 'RBG';
}

export type Picture = ImageData | HTMLImageElement | ImageBitmap | string;

const levelOf = (levels: Levels | undefined, colour: number): number | undefined =>
  typeof levels === 'number' ? levels : levels?.[colour];

/** For each of the tensor's channels: its colour, its levels, and where its values lie. */
function channelsOf(format: string, pixelCount: number, { norm, tensorLayout }: ImageOptions) {
  if (!/^(RGBA?|BGR|RBG)$/.test(format)) throw new TypeError(`the format is ${format}: expected RGB, RGBA, BGR or RBG`);
  return [...format].map((letter, channel) => {
    const colour = 'RGBA'.indexOf(letter);
    const [start, step] = tensorLayout === 'NHWC' ? [channel, format.length] : [channel * pixelCount, 1];
    return { colour, start, step, mean: levelOf(norm?.mean, colour) ?? 255, bias: levelOf(norm?.bias, colour) ?? 0 };
  });
}

async function bitmapOf(picture: Picture): Promise<ImageBitmap> {
  if (typeof picture !== 'string') return createImageBitmap(picture);
  const response = await fetch(picture);
  if (!response.ok) throw new Error(`cannot download ${picture}: HTTP ${response.status}`);
  return createImageBitmap(await response.blob());
}

async function pixelsOf(picture: Picture, { resizedWidth, resizedHeight }: FromImageOptions): Promise<ImageData> {
  const isPixels = typeof picture === 'object' && 'data' in picture;
  if (isPixels && resizedWidth === undefined && resizedHeight === undefined) return picture;
  const bitmap = await bitmapOf(picture);
  const [width, height] = [resizedWidth ?? bitmap.width, resizedHeight ?? bitmap.height];
  const context = new OffscreenCanvas(width, height).getContext('2d') as OffscreenCanvasRenderingContext2D;
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

export async function readImage(picture: Picture, options: FromImageOptions): Promise<[Float32Array, number[]]> {
  const { width, height, data: pixels } = await pixelsOf(picture, options);
  // onnxruntime keeps the alpha of an <img>, and of nothing else.
  const format = options.tensorFormat ?? (typeof picture === 'object' && 'naturalWidth' in picture ? 'RGBA' : 'RGB');
  const count = width * height;
  const data = new Float32Array(format.length * count);
  for (const { colour, start, step, mean, bias } of channelsOf(format, count, options)) {
    for (let i = 0; i < count; i++) data[start + i * step] = (pixels[4 * i + colour] + bias) / mean;
  }
  return [
    data,
    options.tensorLayout === 'NHWC' ? [1, height, width, format.length] : [1, format.length, height, width],
  ];
}

/** As in onnxruntime, a pixel is (value - bias) * mean, which undoes `readImage` only for a bias of 0. */
export function writeImage(data: ArrayLike<unknown>, dims: readonly number[], options: ToImageOptions): ImageData {
  const [channels, height, width] = options.tensorLayout === 'NHWC' ? [dims[3], dims[1], dims[2]] : dims.slice(1);
  const format = options.format ?? 'RGB';
  if (dims.length !== 4 || channels < format.length) {
    throw new Error(`a tensor of dims [${dims.join(', ')}] is not an image in ${format}`);
  }
  const image = new ImageData(width, height);
  image.data.fill(255);
  const count = width * height;
  for (const { colour, start, step, mean, bias } of channelsOf(format, count, options)) {
    const stride = step === 1 ? 1 : channels;
    for (let i = 0; i < count; i++) image.data[4 * i + colour] = (Number(data[start + i * stride]) - bias) * mean;
  }
  return image;
}

export function dataUrlOf(image: ImageData): string {
  const canvas = Object.assign(document.createElement('canvas'), { width: image.width, height: image.height });
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
