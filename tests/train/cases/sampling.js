// Operators that interpolate, and Fourier transforms.
import { at, fixed, float32s, forEach, int, ints, within } from './inputs.js';

// Halves cannot place a point precisely enough.
const PRECISE = { half: false };
const image = [1, 2, 3, 4];
const regions = at([0.3, 0.2, 3.4, 2.3, -2.4, 1.1, 6.2, 1.6, 1.2, 1.3, 1.45, 1.7], [3, 4]);

// biome-ignore format: a table
export const SAMPLING = [
  ...forEach('nearest linear cubic', (mode) => [
    ['Resize', [image, null, float32s([1, 1, 2, 0.75])], { mode, nearest_mode: 'ceil' }],
    ['Resize', [image, null, null, ints([1, 2, 5, 3])], { mode, coordinate_transformation_mode: 'align_corners', cubic_coeff_a: -0.5 }],
    ['Resize', [[5, 7], null, float32s([0.5, 0.6])], { mode, coordinate_transformation_mode: 'align_corners' }],
    ['Resize', [[2, 7], null, float32s([0.4])], { mode, axes: [-1], antialias: 1, exclude_outside: 1 }],
    ['Resize', [[3, 4], null, float32s([1.25, 1.125])], { mode }],
    ['Resize', [[3, 4], null, float32s([1.25, 1.5])], { mode, coordinate_transformation_mode: 'asymmetric' }],
    [
      'Resize',
      [image, float32s([0.2, -0.3, 1.4, 0.9]), null, ints([4, 4])],
      { mode, axes: [3, 2], coordinate_transformation_mode: 'tf_crop_and_resize', extrapolation_value: 2.5 },
    ],
    ...forEach('zeros border reflection', (padding_mode) => [0, 1].map((align_corners) => [
      'GridSample', [[2, 2, 3, 4], within(-1.7, 1.7, [2, 2, 3, 2])], { mode, padding_mode, align_corners }, PRECISE,
    ])),
    ['GridSample', [[1, 1, 2, 1, 3], [1, 2, 1, 2, 3]], { mode, padding_mode: 'reflection', align_corners: 1 }, PRECISE],
  ]),
  ['Resize', [[3, 4], null, null, ints([6, 6])], { keep_aspect_ratio_policy: 'not_larger' }],
  ['GridSample', [[1, 1, 3], fixed(at([-1, 0, 1], [1, 3, 1]))], { align_corners: 1 }],
  ['GridSample', [at([1, 2, 3], [1, 1, 3]), at([0], [1, 1, 1])], { align_corners: 1 }, { corner: true }],
  ['AffineGrid', [[2, 2, 3], ints([2, 1, 2, 3])]],
  ['AffineGrid', [[1, 3, 4], ints([1, 1, 2, 1, 3])], { align_corners: 1 }],
  ['RoiAlign', [[2, 2, 3, 4], regions, ints([1, 0, 1])], { output_height: 2, output_width: 3 }, PRECISE],
  [
    'RoiAlign',
    [[2, 2, 3, 4], regions, ints([1, 0, 1])],
    { output_width: 2, sampling_ratio: 2, spatial_scale: 0.75, coordinate_transformation_mode: 'output_half_pixel' },
    PRECISE,
  ],
  ['DeformConv', [[1, 2, 3, 3], [2, 2, 2, 2], [1, 8, 2, 2]], {}, PRECISE],
  [
    'DeformConv',
    [[2, 4, 4, 3], [2, 2, 2, 1], [2, 8, 3, 2], [2], [2, 4, 3, 2]],
    { group: 2, offset_group: 2, strides: [1, 2], dilations: [2, 1], pads: [1, 0, 0, 0] },
    PRECISE,
  ],
  ['DeformConv', [[1, 2, 4], [1, 2, 2], [1, 2, 3]], {}, PRECISE],

  ...[0, 1].flatMap((inverse) => [
    ['DFT', [[2, 5, 2]], { inverse }],
    ['DFT', [[4, 2, 1], int(6), int(0)], { inverse }],
    ['DFT', [[1, 5, 2], int(3)], { inverse }],
    ...[null, int(4), int(7), int(12)].map((length) => ['DFT', [[2, 5, 2, 1 + inverse], length, int(1)], { inverse, onesided: 1 }]),
  ]),
  ['STFT', [[2, 9, 1], int(2), [4]]],
  ['STFT', [[1, 8], int(3), null, int(5)]],
  ['STFT', [[1, 7, 2], int(1), [3], int(3)], { onesided: 0 }],
];
