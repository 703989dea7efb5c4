import { expectClose } from '../support/compare.js';
import { float, tensorOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { checkAsFloat64, runOperator } from '../support/wide.js';

const random = rng(32);
const int64 = (values, shape) => tensorOf(values, shape, 'int64');
const TRANSFORMS = ['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'asymmetric', 'align_corners'];

describe('Resize', () => {
  const modes = [
    { mode: 'linear' },
    { mode: 'cubic' },
    { mode: 'cubic', exclude_outside: 1, cubic_coeff_a: -0.5 },
    { mode: 'linear', antialias: 1 },
    { mode: 'cubic', antialias: 1, exclude_outside: 1 },
  ];

  test.each(modes)('%j by sizes and by scales', async (mode) => {
    for (const transform of mode.antialias ? ['half_pixel'] : TRANSFORMS) {
      const attrs = { ...mode, coordinate_transformation_mode: transform };
      const x = random.tensor([random.int(1, 2), random.int(1, 3), random.int(3, 13), random.int(3, 23)]);
      await checkOp(
        'Resize',
        [x, null, null, int64([...x.shape.slice(0, 2), random.int(2, 19), random.int(2, 41)])],
        attrs,
      );
      const scale = () => random.pick([0.6, 0.7, 1.5, 2, 3]);
      await checkOp('Resize', [x, null, tensorOf([1, 1, scale(), scale()])], attrs, { constants: [2] });
    }
  });

  test('align_corners keeps both ends when it shrinks by a scale', async () => {
    const attrs = { mode: 'linear', coordinate_transformation_mode: 'align_corners' };
    const [y] = await checkOp('Resize', [tensorOf([0, 1, 2, 3, 4], [1, 5]), null, tensorOf([1, 0.5])], attrs);
    expectClose(y, tensorOf([0, 4], [1, 2]));
  });

  test.each([{ mode: 'linear' }, { mode: 'cubic', antialias: 1 }])(
    '%j copies an image that its scale leaves at the same size',
    async (attrs) => {
      const x = rng(1).tensor([1, 2, 9, 8]);
      expectClose(await checkOp('Resize', [x, null, tensorOf([1, 1, 1.1, 1.1])], attrs), [x]);
    },
  );

  test('linear resamples an axis that keeps its length while another grows', () =>
    checkOp('Resize', [rng(1).tensor([2, 3]), null, tensorOf([2, 1.25])], { mode: 'linear' }));

  test.each([1, 3, 4, 21])('channels-last with %i channels', async (channels) => {
    const x = random.tensor([2, 5, 7, channels]);
    for (const mode of ['nearest', 'linear']) await checkOp('Resize', [x, null, tensorOf([1, 2, 0.6, 1])], { mode });
  });

  test('three axes', () =>
    checkOp('Resize', [random.tensor([1, 2, 3, 4, 5]), null, tensorOf([1, 1, 2, 0.5, 3])], { mode: 'linear' }));

  test.each(['not_larger', 'not_smaller'])('%s', (keep_aspect_ratio_policy) =>
    checkOp('Resize', [random.tensor([1, 2, 6, 9]), null, null, int64([12, 12])], {
      mode: 'linear',
      axes: [3, 2],
      keep_aspect_ratio_policy,
    }),
  );

  test.each(['nearest', 'linear'])('%s crop that reaches outside', (mode) =>
    checkOp(
      'Resize',
      [random.tensor([1, 2, 6, 7]), tensorOf([0, 0, -0.31, 0.2, 1, 1, 0.9, 1.43]), null, int64([1, 2, 5, 9])],
      { mode, coordinate_transformation_mode: 'tf_crop_and_resize', extrapolation_value: float(7) },
    ),
  );

  test('float64', () =>
    checkAsFloat64('Resize', [random.tensor([1, 2, 5, 6]), null, null, int64([1, 2, 8, 3])], { mode: 'cubic' }));

  test('integers are rounded and saturated', async () => {
    const values = [0, 0, 255, 255, 7, 100];
    const resize = async (dtype) =>
      (await runOperator('Resize', [tensorOf(values, [1, 6], dtype), null, tensorOf([1, 3])], { mode: 'cubic' }))[0];
    const [exact] = await checkOp(
      'Resize',
      [tensorOf(values, [1, 6]), null, tensorOf([1, 3])],
      { mode: 'cubic' },
      { scale: 1e-5 },
    );
    expectClose(await resize('uint8'), tensorOf(Uint8ClampedArray.from(exact.data), [1, 18], 'uint8'));
  });

  test.each([
    ['int64', [2n ** 62n + 1n, 3n]],
    ['string', ['a', 'b']],
  ])('nearest moves %s', async (dtype, [a, b]) => {
    const [y] = await runOperator('Resize', [tensorOf([a, b], [2], dtype), null, tensorOf([2])]);
    expectClose(y, tensorOf([a, a, b, b], [4], dtype));
  });

  test('an infinity stays among its own neighbours', async () => {
    const attrs = { mode: 'linear', coordinate_transformation_mode: 'asymmetric' };
    const [y] = await runOperator('Resize', [tensorOf([1, -Infinity, 3]), null, tensorOf([2])], attrs);
    expectClose(y, tensorOf([1, -Infinity, -Infinity, -Infinity, 3, 3]));
  });

  test.each([
    ['no target', [], /either scales or sizes/],
    ['two targets', [null, tensorOf([1, 2]), int64([2, 4])], /either scales or sizes/],
    ['too few scales', [null, tensorOf([2])], /expected \[2\]/],
    ['a NaN scale', [null, tensorOf([1, NaN])], /positive scales/],
    ['a negative size', [null, null, int64([2, -1])], /negative size/],
    ['a vast scale', [null, tensorOf([1, 1e30])], /too large/],
    ['a vast size', [null, null, int64([1e6, 1e6])], /too large/],
  ])('refuses %s', (_, inputs, message) =>
    expect(runOperator('Resize', [random.tensor([2, 2]), ...inputs])).rejects.toThrow(message),
  );
});

describe('GridSample', () => {
  const grid = (shape) => random.tensor(shape, 'float32', { min: -3, max: 3 });

  test.each(['nearest', 'linear', 'cubic'])('%s', async (mode) => {
    for (const padding_mode of ['zeros', 'border', 'reflection']) {
      for (const align_corners of [0, 1]) {
        const attrs = { mode, padding_mode, align_corners };
        await checkOp('GridSample', [random.tensor([2, 5, 4, 7]), grid([2, 6, 5, 2])], attrs);
        if (mode !== 'cubic')
          await checkOp('GridSample', [random.tensor([1, 2, 3, 4, 5]), grid([1, 3, 4, 3, 3])], attrs);
      }
    }
  });

  test('float64', () => checkAsFloat64('GridSample', [random.tensor([1, 2, 4, 7]), grid([1, 6, 5, 2])]));

  test('nearest moves int64, and survives any coordinate', async () => {
    const x = int64([2n ** 62n + 1n, 5n], [1, 1, 2]);
    const [y] = await runOperator('GridSample', [x, tensorOf([-0.5, 0.5, 1e30, NaN], [1, 4, 1])], { mode: 'nearest' });
    expectClose(y, int64([2n ** 62n + 1n, 5n, 0n, 0n], [1, 1, 4]));
  });

  test.each([0, 1])('AffineGrid with align_corners %i', async (align_corners) => {
    await checkOp('AffineGrid', [random.tensor([2, 2, 3]), int64([2, 1, 3, 5])], { align_corners });
    await checkOp('AffineGrid', [random.tensor([1, 3, 4]), int64([1, 1, 2, 3, 4])], { align_corners });
  });
});

describe('regions', () => {
  const x = random.tensor([2, 5, 11, 13]);
  const corners = Array.from({ length: 9 }, () => {
    const [left, top] = [random.float(-6, 24), random.float(-6, 20)];
    return [left, top, left + random.float(0, 16), top + random.float(0, 16)];
  });
  const rois = tensorOf(corners.flat(), [9, 4]);
  const images = int64(corners.map((_, i) => i % 2));

  test.each(['avg', 'max'])('RoiAlign %s', async (mode) => {
    for (const coordinate_transformation_mode of ['half_pixel', 'output_half_pixel']) {
      for (const sampling_ratio of [0, 2]) {
        const attrs = {
          mode,
          coordinate_transformation_mode,
          sampling_ratio,
          output_height: 3,
          output_width: 2,
          spatial_scale: 0.5,
        };
        await checkOp('RoiAlign', [x, rois, images], attrs, { opset: 21 });
      }
    }
  });

  test('MaxRoiPool', () =>
    checkOp(
      'MaxRoiPool',
      [
        x,
        tensorOf(
          corners.flatMap((roi, i) => [i % 2, ...roi]),
          [9, 5],
        ),
      ],
      { pooled_shape: [3, 2], spatial_scale: 0.5 },
      { opset: 21 },
    ));

  test.each([
    [[0, 0, 1, 1], 2, /image 2 of 2/],
    [[0, 0, 1e9, 1e9], 0, /samples/],
    [[0, 0, NaN, 1], 0, /not finite/],
  ])('RoiAlign refuses %j in image %i', (roi, image, message) =>
    expect(runOperator('RoiAlign', [x, tensorOf(roi, [1, 4]), int64([image])])).rejects.toThrow(message),
  );

  test.each([0, 1])('NonMaxSuppression with center_point_box %i', async (center_point_box) => {
    const boxes = random.tensor([2, 60, 4], 'float32', { min: 0, max: 1 });
    // Few distinct scores, so that ties are common.
    const scores = tensorOf(
      Array.from({ length: 360 }, () => random.int(0, 8) / 8),
      [2, 3, 60],
    );
    for (const rest of [[], [int64([5])], [int64([2n ** 62n]), tensorOf([0.3]), tensorOf([0.5])]]) {
      await checkOp('NonMaxSuppression', [boxes, scores, ...rest], { center_point_box });
    }
  });
});
