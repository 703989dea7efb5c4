#include "kernels/gemm/matvec.h"

#include <algorithm>

#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

template <size_t Vectors>
WEFT_INLINE void add_strip(const float* matrix, size_t stride, size_t rows, const float* weights, float* y) {
  f32x4 sums[Vectors];
#pragma clang loop unroll(full)
  for (size_t v = 0; v < Vectors; ++v) sums[v] = load(y + 4 * v);
  for (size_t i = 0; i < rows; ++i) {
    const f32x4 weight = load_splat(weights + i);
    const float* row = matrix + i * stride;
#pragma clang loop unroll(full)
    for (size_t v = 0; v < Vectors; ++v) sums[v] = madd(weight, load(row + 4 * v), sums[v]);
  }
#pragma clang loop unroll(full)
  for (size_t v = 0; v < Vectors; ++v) store(y + 4 * v, sums[v]);
}

template <class F>
WEFT_INLINE void sum_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y,
                          F add_term) {
  for (size_t i = 0; i < rows; i += 4) {
    // The last group repeats its last row, so that it needs no code of its own.
    const float* row[4];
#pragma clang loop unroll(full)
    for (size_t r = 0; r < 4; ++r) row[r] = matrix + std::min(i + r, rows - 1) * stride;
    f32x4 sums[4] = {};
    size_t c = 0;
    for (; c + 8 <= columns; c += 8) {
      const f32x4 low = load(x + c), high = load(x + c + 4);
#pragma clang loop unroll(full)
      for (size_t r = 0; r < 4; ++r)
        sums[r] = add_term(high, load(row[r] + c + 4), add_term(low, load(row[r] + c), sums[r]));
    }
    transpose4(sums[0], sums[1], sums[2], sums[3]);
    f32x4 totals = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; c < columns; ++c) totals = add_term(splat(x[c]), f32x4{row[0][c], row[1][c], row[2][c], row[3][c]}, totals);
    if (i + 4 <= rows) {
      store(y + i, totals);
    } else {
      store_partial(y + i, totals, rows - i);
    }
  }
}

}  // namespace

[[gnu::noinline]] void dot_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x,
                                float* y) {
  sum_rows(matrix, stride, rows, columns, x, y, [](f32x4 a, f32x4 b, f32x4 sum) { return madd(a, b, sum); });
}

void square_distances(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y) {
  sum_rows(matrix, stride, rows, columns, x, y, [](f32x4 a, f32x4 b, f32x4 sum) { return madd(a - b, a - b, sum); });
}

[[gnu::noinline]] void add_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* weights,
                                float* y) {
  size_t c = 0;
  for (; c + 32 <= columns; c += 32) add_strip<8>(matrix + c, stride, rows, weights, y + c);
  for (; c + 8 <= columns; c += 8) add_strip<2>(matrix + c, stride, rows, weights, y + c);
  for (; c < columns; ++c) {
    float sum = y[c];
    for (size_t i = 0; i < rows; ++i) sum += weights[i] * matrix[i * stride + c];
    y[c] = sum;
  }
}

}  // namespace weft::kernels
