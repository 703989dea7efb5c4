// Converts between pixels and the planes of a float tensor.
import { shownUrl } from '../io/files/urls.js';

type Levels = number | readonly number[];

export interface ImageOptions {
  /** A tensor holds (pixel + bias) / mean. By default the mean is 255 and the bias 0. */
  norm?: { mean?: Levels; bias?: Levels };
  tensorLayout?: 'NCHW' | 'NHWC';
}

export interface FromImageOptions extends ImageOptions {
  tensorFormat?: 'RGB' | 'RGBA' | 'BGR' | 'RBG';
  /** With both, an ImageData or an <img> is cropped to this size, or padded with zeros. Nothing is scaled. */
  resizedWidth?: number;
  resizedHeight?: number;
}

export interface ToImageOptions extends ImageOptions {
  /** The order of the tensor's channels. As in onnxruntime, BGR is taken for RGB. */
  format?: 'RGB' | 'RGBA' | 'BGR' | 'RBG';
}

/** An instance of one of the DOM's classes, or `never` in a project that is compiled without the DOM's types. */
type Dom<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }> ? Instance : never;

export type Pixels = Dom<'ImageData'>;
export type Picture = Pixels | Dom<'HTMLImageElement'> | Dom<'ImageBitmap'> | string;

const ALPHA = 3;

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

const isElement = (picture: Picture): boolean => typeof picture === 'object' && 'naturalWidth' in picture;

async function imageAt(url: string): Promise<HTMLImageElement | ImageBitmap> {
  // Only an <img> decodes SVG, and a worker has none.
  if (typeof Image === 'function') {
    const image = Object.assign(new Image(), { crossOrigin: 'anonymous', src: url });
    await image.decode();
    return image;
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot download ${shownUrl(url)}: HTTP ${response.status}`);
  return createImageBitmap(await response.blob());
}

/** Takes onnxruntime's route through a canvas, which decides the cropping and rounds translucent colours. */
async function pixelsOf(picture: Picture, options: FromImageOptions | undefined): Promise<ImageData> {
  const image = typeof picture === 'string' ? await imageAt(picture) : picture;
  const isPixels = 'data' in image;
  if (isPixels && options === undefined) return image;
  const { resizedWidth, resizedHeight } = options ?? {};
  const isResized = resizedWidth !== undefined && resizedHeight !== undefined && (isPixels || isElement(picture));
  const [width, height] = isResized ? [resizedWidth, resizedHeight] : [image.width, image.height];
  const context = new OffscreenCanvas(image.width, image.height).getContext('2d') as OffscreenCanvasRenderingContext2D;
  if (isPixels) context.putImageData(image, 0, 0);
  else context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height);
}

export async function readImage(picture: Picture, given?: FromImageOptions): Promise<[Float32Array, number[]]> {
  const { width, height, data: pixels } = await pixelsOf(picture, given);
  const options = given ?? {};
  // onnxruntime keeps the alpha of an <img>, and of nothing else.
  const format = options.tensorFormat ?? (isElement(picture) ? 'RGBA' : 'RGB');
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

/** As in onnxruntime, a level is (value - bias) * mean, which undoes `readImage` only for a bias of 0. */
export function writeImage(
  data: ArrayLike<unknown>,
  dims: readonly number[],
  options: ToImageOptions,
  toByte = (level: number, _colour: number): number => level,
): Pixels {
  const [channels, height, width] = options.tensorLayout === 'NHWC' ? [dims[3], dims[1], dims[2]] : dims.slice(1);
  const format = options.format === 'BGR' ? 'RGB' : (options.format ?? 'RGB');
  if (dims.length !== 4 || channels < format.length) {
    throw new Error(`a tensor of dims [${dims.join(', ')}] is not an image in ${format}`);
  }
  const image = new ImageData(width, height);
  image.data.fill(255);
  const count = width * height;
  for (const { colour, start, step, mean, bias } of channelsOf(format, count, options)) {
    const stride = step === 1 ? 1 : channels;
    for (let i = 0; i < count; i++) {
      image.data[4 * i + colour] = toByte((Number(data[start + i * stride]) - bias) * mean, colour);
    }
  }
  return image;
}

export function dataUrlOf(data: ArrayLike<unknown>, dims: readonly number[], options: ToImageOptions): string {
  // onnxruntime paints each pixel as a CSS colour, where halves round up and an alpha of 1 is already opaque.
  const image = writeImage(data, dims, options, (level, colour) => Math.round(colour === ALPHA ? 255 * level : level));
  const canvas = Object.assign(document.createElement('canvas'), { width: image.width, height: image.height });
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
