#include "kernels/reduction/softmax.h"

#include <algorithm>

#include "kernels/simd/math.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Longer rows are summed in pieces, which bounds the rounding error over a large vocabulary.
constexpr size_t kPiece = 1024;
constexpr size_t kColumnBlock = 64;

[[gnu::noinline]] float exp_and_sum_piece(const float* x, float* y, size_t n, float shift) {
  const f32x4 offset = splat(shift);
  f32x4 sum = {};
  for (; n >= 4 * kInterleavedCount;
       n -= 4 * kInterleavedCount, x += 4 * kInterleavedCount, y += 4 * kInterleavedCount) {
    pin(x);
    pin(y);
    const Interleaved e = exp_bounded(load_interleaved(x) - offset);
    store(y, e);
    WEFT_UNROLL for (const f32x4 v : e.parts) sum += v;
  }
  for (; n >= 4; n -= 4, x += 4, y += 4) {
    const f32x4 e = exp_bounded(load(x) - offset);
    store(y, e);
    sum += e;
  }
  if (n != 0) {
    const f32x4 e = exp_bounded(load_partial(x, n, -kInfinity) - offset);
    store_partial(y, e, n);
    sum += e;
  }
  return sum_lanes(sum);
}

WEFT_INLINE f32x4 load_some(const float* p, size_t n) { return n >= 4 ? load(p) : load_partial(p, n); }

WEFT_INLINE void store_some(float* p, f32x4 v, size_t n) { n >= 4 ? store(p, v) : store_partial(p, v, n); }

[[gnu::noinline]] void softmax_block(const float* x, float* y, size_t rows, size_t columns, size_t stride,
                                     bool logarithm) {
  f32x4 tops[kColumnBlock / 4], sums[kColumnBlock / 4];
  const size_t end = rows * stride;
  for (size_t c = 0; c < columns; c += 4) {
    tops[c / 4] = constant<-kInfinity>();
    sums[c / 4] = f32x4{};
  }
  for (size_t row = 0; row < end; row += stride) {
    for (size_t c = 0; c < columns; c += 4) tops[c / 4] = max(tops[c / 4], load_some(x + row + c, columns - c));
  }
  for (size_t row = 0; row < end; row += stride) {
    for (size_t c = 0; c < columns; c += 4) {
      const f32x4 shifted = load_some(x + row + c, columns - c) - tops[c / 4];
      const f32x4 e = exp_bounded(shifted);
      sums[c / 4] += e;
      store_some(y + row + c, logarithm ? shifted : e, columns - c);
    }
  }
  for (size_t c = 0; c < columns; c += 4) sums[c / 4] = logarithm ? log(sums[c / 4]) : constant<1.0f>() / sums[c / 4];
  for (size_t row = 0; row < end; row += stride) {
    for (size_t c = 0; c < columns; c += 4) {
      const f32x4 v = load_some(y + row + c, columns - c);
      store_some(y + row + c, logarithm ? v - sums[c / 4] : v * sums[c / 4], columns - c);
    }
  }
}

}  // namespace

float row_max(const float* x, size_t n) {
  f32x4 a = constant<-kInfinity>(), b = a, c = a, d = a;
  for (; n >= 16; n -= 16, x += 16) {
    a = max(a, load(x));
    b = max(b, load(x + 4));
    c = max(c, load(x + 8));
    d = max(d, load(x + 12));
  }
  for (; n >= 4; n -= 4, x += 4) a = max(a, load(x));
  if (n != 0) b = max(b, load_partial(x, n, -kInfinity));
  return max_lanes(max(max(a, b), max(c, d)));
}

float exp_and_sum(const float* x, float* y, size_t n, float shift) {
  double sum = 0;
  for (size_t i = 0; i < n; i += kPiece) sum += exp_and_sum_piece(x + i, y + i, std::min(kPiece, n - i), shift);
  return static_cast<float>(sum);
}

void softmax_row(const float* x, float* y, size_t n) {
  const f32x4 scale = splat(1 / exp_and_sum(x, y, n, row_max(x, n)));
  map_unrolled(y, y, n, [=](f32x4 v) { return v * scale; });
}

void log_softmax_row(const float* x, float* y, size_t n) {
  const float top = row_max(x, n);
  float unused[kPiece];
  double sum = 0;
  for (size_t i = 0; i < n; i += kPiece) sum += exp_and_sum_piece(x + i, unused, std::min(kPiece, n - i), top);
  const f32x4 shift = splat(top), log_sum = log(splat(static_cast<float>(sum)));
  map_unrolled(x, y, n, [=](f32x4 v) { return (v - shift) - log_sum; });
}

void softmax_columns(const float* x, float* y, size_t rows, size_t columns, size_t stride, bool logarithm) {
  for (size_t c = 0; c < columns; c += kColumnBlock) {
    softmax_block(x + c, y + c, rows, std::min(kColumnBlock, columns - c), stride, logarithm);
  }
}

}  // namespace weft::kernels
