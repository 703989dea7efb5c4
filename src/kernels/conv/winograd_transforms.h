#pragma once

#include "core/checked.h"
#include "kernels/simd/simd.h"

// Winograd's F(2, 3) and F(4, 3) along one axis, which the convolutions of images and of lines share.
namespace weft::kernels::transforms {

using namespace simd;

// F(4, 3) interpolates at 0, ±a, ±b and infinity. With a * b = 1 its rounding error is several times smaller than at
// the usual 0, ±1, ±2.
inline constexpr float kA = 2.0F / 3;
inline constexpr float kB = 3.0F / 2;

// Loaded, since V8 rebuilds a vector constant at each use.
inline constexpr float kFactors[] = {kA,     kB,     -kA* kA,      -kB* kB,     -(kA* kA + kB * kB),
                                     kA* kA, kB* kB, kA * kA * kA, kB * kB * kB};

template <size_t Tile>
struct Transform;

template <>
struct Transform<2> {
  WEFT_INLINE static void input(const f32x4* d, f32x4* v) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  WEFT_INLINE static void output(const f32x4* m, f32x4* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

template <>
struct Transform<4> {
  WEFT_INLINE static void input(const f32x4* d, f32x4* v) {
    const f32x4 minus_sum = load_splat(kFactors + 4);
    v[0] = madd(minus_sum, d[2], d[0] + d[4]);
    v[5] = madd(minus_sum, d[3], d[1] + d[5]);
    WEFT_UNROLL for (size_t pair = 0; pair < 2; ++pair) {
      const f32x4 minus_other_squared = load_splat(kFactors + 3 - pair);
      const f32x4 even = madd(minus_other_squared, d[2], d[4]);
      const f32x4 odd = load_splat(kFactors + pair) * madd(minus_other_squared, d[1], d[3]);
      v[1 + 2 * pair] = even + odd;
      v[2 + 2 * pair] = even - odd;
    }
  }
  WEFT_INLINE static void output(const f32x4* m, f32x4* y) {
    const f32x4 sum_a = m[1] + m[2];
    const f32x4 difference_a = m[1] - m[2];
    const f32x4 sum_b = m[3] + m[4];
    const f32x4 difference_b = m[3] - m[4];
    y[0] = m[0] + sum_a + sum_b;
    y[1] = madd(load_splat(kFactors), difference_a, load_splat(kFactors + 1) * difference_b);
    y[2] = madd(load_splat(kFactors + 5), sum_a, load_splat(kFactors + 6) * sum_b);
    y[3] = madd(load_splat(kFactors + 7), difference_a, madd(load_splat(kFactors + 8), difference_b, m[5]));
  }
};

// Row `row` of G: the powers of a point, over the product of its distances from the other points.
inline void filter_row(size_t tile, size_t row, double* g) {
  const double points[] = {0, tile == 2 ? 1.0 : kA, tile == 2 ? -1.0 : -kA, kB, -kB};
  g[0] = g[1] = 0;
  g[2] = 1;
  if (row == tile + 1) return;
  double scale = 1;
  for (size_t other = 0; other <= tile; ++other) scale *= other == row ? 1 : points[row] - points[other];
  // B' has the first row of F(2, 3) with the other sign.
  g[0] = (tile == 2 && row == 0 ? -1 : 1) / scale;
  g[1] = g[0] * points[row];
  g[2] = g[1] * points[row];
}

// An odd number of cache lines, so that a tile's positions fall in different cache sets.
inline size_t spread(size_t floats) { return round_up<size_t>(floats, 32) + 16; }

}  // namespace weft::kernels::transforms
