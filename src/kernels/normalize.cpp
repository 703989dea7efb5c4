#include "kernels/normalize.h"

#include <algorithm>

#include "kernels/simd_math.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Small enough to stay in the first cache for the second pass, and to sum accurately in float32.
constexpr size_t kPiece = 2048;

template <bool Squared>
[[gnu::noinline]] float sum_deviations(const float* x, size_t n, float center) {
  const f32x4 origin = splat(center);
  const auto step = [=](f32x4 total, f32x4 v) {
    v -= origin;
    return Squared ? madd(v, v, total) : total + v;
  };
  f32x4 a = {}, b = {}, c = {}, d = {};
  for (; n >= 16; n -= 16, x += 16) {
    a = step(a, load(x));
    b = step(b, load(x + 4));
    c = step(c, load(x + 8));
    d = step(d, load(x + 12));
  }
  for (; n >= 4; n -= 4, x += 4) a = step(a, load(x));
  if (n != 0) b = step(b, load_partial(x, n, center));
  return sum_lanes((a + b) + (c + d));
}

template <bool Biased>
[[gnu::noinline]] void scale_row(const float* x, float* y, size_t n, float mean, float factor, const float* scale,
                                 const float* bias) {
  const f32x4 center = splat(mean), gain = splat(factor);
  const auto normalized = [=](size_t i, auto read) {
    const f32x4 v = (read(x + i) - center) * gain;
    return Biased ? madd(v, read(scale + i), read(bias + i)) : v * read(scale + i);
  };
  size_t i = 0;
  for (; i + 8 <= n; i += 8) {
    const f32x4 low = normalized(i, load<float>), high = normalized(i + 4, load<float>);
    store(y + i, low);
    store(y + i + 4, high);
  }
  for (; i < n; ++i) y[i] = normalized(i, load_splat<float>)[0];
}

}  // namespace

Moments moments(const float* x, size_t n) {
  double mean = 0, squares = 0;
  for (size_t done = 0; done < n; done += kPiece) {
    const float* piece = x + done;
    const size_t count = std::min(kPiece, n - done);
    // Measuring from the first element makes the mean of equal values exact.
    const float piece_mean = piece[0] + sum_deviations<false>(piece, count, piece[0]) / static_cast<float>(count);
    const float piece_squares = sum_deviations<true>(piece, count, piece_mean);
    if (count == n) return {piece_mean, piece_squares / static_cast<float>(n)};
    // Chan's rule for joining two samples.
    const double gap = piece_mean - mean, share = static_cast<double>(count) / static_cast<double>(done + count);
    squares += piece_squares + gap * gap * static_cast<double>(done) * share;
    mean += gap * share;
  }
  return {static_cast<float>(mean), static_cast<float>(squares / static_cast<double>(n))};
}

Moments moments_about_zero(const float* x, size_t n) {
  double squares = 0;
  for (size_t done = 0; done < n; done += kPiece)
    squares += sum_deviations<true>(x + done, std::min(kPiece, n - done), 0);
  return {0, static_cast<float>(squares / static_cast<double>(n))};
}

void normalize_row(const float* x, float* y, size_t n, float mean, float factor, const float* scale,
                   const float* bias) {
  (bias != nullptr ? scale_row<true> : scale_row<false>)(x, y, n, mean, factor, scale, bias);
}

void normalize_channel(const float* x, float* y, size_t n, float mean, float scale, float bias) {
  const f32x4 center = splat(mean), gain = splat(scale), offset = splat(bias);
  map_unrolled(x, y, n, [=](f32x4 v) { return madd(v - center, gain, offset); });
}

}  // namespace weft::kernels
