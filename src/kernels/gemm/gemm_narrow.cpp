// The strips of a product with one to three columns, such as the last layer of a network that makes an image.
#include <algorithm>

#include "kernels/gemm/gemm_tiles.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Each piece is padded to whole vectors, and is long enough for that to add at most a half.
constexpr size_t kMostVectors = kMostDepth / 4 * 3 / 2;

// For each four values of k, a vector of each column.
[[gnu::noinline]] void transpose_panel(const Strip& s, f32x4* target) {
  const float* b = s.b;
  for (size_t piece = 0; piece < s.piece_count; ++piece, b += 4 * s.piece_length) {
    for (size_t k = 0; k < s.piece_length; k += 4, target += s.columns) {
      f32x4 v[4];
      WEFT_UNROLL for (size_t i = 0; i < 4; ++i) v[i] = k + i < s.piece_length ? load(b + 4 * (k + i)) : f32x4{};
      transpose4(v[0], v[1], v[2], v[3]);
      // Any that are not columns are overwritten next.
      WEFT_UNROLL for (size_t i = 0; i < 3; ++i) target[i] = v[i];
    }
  }
}

// A last tile that is short repeats its last row. `totals` has four floats for each row.
template <size_t Rows, size_t Columns>
[[gnu::noinline]] void sum_tile(const Strip& s, size_t first, const float* b, float* totals) {
  f32x4 sums[Rows][Columns] = {};
  const size_t rest = s.piece_length % 4;
  for (size_t piece = 0; piece < s.piece_count; ++piece) {
    const float* a[Rows];
    WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) a[i] =
        s.a + s.pieces[piece] + s.a_offsets[std::min(first + i, s.rows - 1)];
    const auto add = [&](auto read) {
      f32x4 weights[Columns];
      WEFT_UNROLL for (size_t j = 0; j < Columns; ++j) weights[j] = load_in_order(b + 4 * j);
      WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
        const f32x4 x = read(a[i]);
        WEFT_UNROLL for (size_t j = 0; j < Columns; ++j) pin(sums[i][j] = madd(x, weights[j], sums[i][j]));
        pin(a[i] += 4);
      }
      pin(b += 4 * Columns);
    };
    for (const float* end = a[0] + (s.piece_length - rest); a[0] != end;) add(load_in_order<float>);
    if (rest != 0) add([=](const float* p) { return load_partial(p, rest); });
  }
  WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
    WEFT_UNROLL for (size_t j = 0; j < Columns; ++j) totals[4 * i + j] = sum_lanes(sums[i][j]);
  }
}

}  // namespace

void multiply_narrow(const Strip& s) {
  f32x4 panel[3 * kMostVectors];
  transpose_panel(s, panel);
  const auto sum = s.columns == 3 ? sum_tile<3, 3> : s.columns == 2 ? sum_tile<3, 2> : sum_tile<6, 1>;
  const size_t height = s.columns == 1 ? 6 : 3;
  float totals[4 * 6] = {};
  for (size_t first = 0; first < s.rows; first += height) {
    sum(s, first, reinterpret_cast<const float*>(panel), totals);
    for (size_t i = 0; i < std::min(height, s.rows - first); ++i) {
      const size_t offset = s.c_offsets[first + i];
      f32x4 y = load(totals + 4 * i) + load_partial(s.accumulate ? s.c + offset : s.bias, s.columns);
      if (s.residual != nullptr) y += load_partial(s.residual + offset, s.columns);
      store_partial(s.c + offset, s.clamp ? clamp(y, splat(s.low), splat(s.high)) : y, s.columns);
    }
  }
}

}  // namespace weft::kernels
