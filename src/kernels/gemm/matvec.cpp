#include "kernels/gemm/matvec.h"

#include <algorithm>

#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Over `4 * kWidth` columns, for the first `kCount` vectors.
template <size_t kCount, size_t kWidth>
WEFT_INLINE void add_strip(const float* matrix, size_t stride, size_t rows, const Vectors& vectors, size_t column) {
  f32x4 sums[kCount][kWidth];
  const float* x[kCount];
  WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) {
    x[v] = vectors.x + v * vectors.x_stride;
    WEFT_UNROLL for (size_t i = 0; i < kWidth; ++i) sums[v][i] =
        load(vectors.y + v * vectors.y_stride + column + 4 * i);
  }
  const float* row = matrix + column;
  for (const float* end = x[0] + rows; x[0] != end; pin(row += stride)) {
    f32x4 weights[kCount];
    WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) weights[v] = load_splat(x[v]++);
    WEFT_UNROLL for (size_t i = 0; i < kWidth; ++i) {
      const f32x4 part = load_in_order(row + 4 * i);
      WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) sums[v][i] = madd(weights[v], part, sums[v][i]);
    }
  }
  WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) {
    WEFT_UNROLL for (size_t i = 0; i < kWidth; ++i)
        store(vectors.y + v * vectors.y_stride + column + 4 * i, sums[v][i]);
  }
}

template <size_t kCount>
[[gnu::noinline]] void add_strips(const float* matrix, size_t stride, size_t rows, size_t columns,
                                  const Vectors& vectors) {
  constexpr size_t kWidest = 8 / kCount;
  size_t c = 0;
  for (; c + 4 * kWidest <= columns; c += 4 * kWidest) add_strip<kCount, kWidest>(matrix, stride, rows, vectors, c);
  for (; c + 8 <= columns; c += 8) add_strip<kCount, 2>(matrix, stride, rows, vectors, c);
  for (; c < columns; ++c) {
    for (size_t v = 0; v < kCount; ++v) {
      float& sum = vectors.y[v * vectors.y_stride + c];
      for (size_t i = 0; i < rows; ++i) sum += vectors.x[v * vectors.x_stride + i] * matrix[i * stride + c];
    }
  }
}

// For the first `kCount` vectors.
template <size_t kCount, class F>
WEFT_INLINE void sum_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const Vectors& vectors,
                          F add_term) {
  const float* const x = vectors.x;
  const size_t x_stride = vectors.x_stride;
  for (size_t i = 0; i < rows; i += 4) {
    // The last group repeats its last row, so that it needs no code of its own.
    const float* row[4];
    WEFT_UNROLL for (size_t r = 0; r < 4; ++r) row[r] = matrix + std::min(i + r, rows - 1) * stride;
    f32x4 sums[kCount][4] = {};
    size_t c = 0;
    for (; c + 8 <= columns; c += 8) {
      WEFT_UNROLL for (size_t part = 0; part < 8; part += 4) {
        f32x4 own[kCount];
        WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) own[v] = load_in_order(x + v * x_stride + c + part);
        WEFT_UNROLL for (size_t r = 0; r < 4; ++r) {
          const f32x4 shared = load_in_order(row[r] + c + part);
          WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) pin(sums[v][r] = add_term(own[v], shared, sums[v][r]));
        }
        if (kCount > 1 && part == 0 && fence(x + c, 0)) return;
      }
    }
    WEFT_UNROLL for (size_t v = 0; v < kCount; ++v) {
      transpose4(sums[v][0], sums[v][1], sums[v][2], sums[v][3]);
      f32x4 totals = (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]);
      for (size_t j = c; j < columns; ++j) {
        totals = add_term(splat(x[v * x_stride + j]), f32x4{row[0][j], row[1][j], row[2][j], row[3][j]}, totals);
      }
      float* y = vectors.y + v * vectors.y_stride + i;
      i + 4 <= rows ? store(y, totals) : store_partial(y, totals, rows - i);
    }
  }
}

template <size_t kCount>
[[gnu::noinline]] void dot_each(const float* matrix, size_t stride, size_t rows, size_t columns,
                                const Vectors& vectors) {
  sum_rows<kCount>(matrix, stride, rows, columns, vectors, [](f32x4 a, f32x4 b, f32x4 sum) { return madd(a, b, sum); });
}

// Two vectors at a time share each load of the matrix, and have enough sums under way to keep the multipliers busy.
template <auto kPair, auto kSingle>
WEFT_INLINE void in_pairs(const float* matrix, size_t stride, size_t rows, size_t columns, Vectors vectors) {
  for (; vectors.count >= 2; vectors.count -= 2, vectors.x += 2 * vectors.x_stride, vectors.y += 2 * vectors.y_stride) {
    kPair(matrix, stride, rows, columns, vectors);
  }
  if (vectors.count > 0) kSingle(matrix, stride, rows, columns, vectors);
}

}  // namespace

void dot_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y) {
  dot_each<1>(matrix, stride, rows, columns, {.count = 1, .x = x, .y = y});
}

void dot_rows_with_each(const float* matrix, size_t stride, size_t rows, size_t columns, Vectors vectors) {
  in_pairs<dot_each<2>, dot_each<1>>(matrix, stride, rows, columns, vectors);
}

void square_distances(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y) {
  sum_rows<1>(matrix, stride, rows, columns, {.count = 1, .x = x, .y = y},
              [](f32x4 a, f32x4 b, f32x4 sum) { return madd(a - b, a - b, sum); });
}

void add_rows(const float* matrix, size_t stride, size_t rows, size_t columns, Vectors vectors) {
  in_pairs<add_strips<2>, add_strips<1>>(matrix, stride, rows, columns, vectors);
}

}  // namespace weft::kernels
