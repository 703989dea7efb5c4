#include "kernels/reduction/normalize.h"

#include <algorithm>

#include "kernels/simd/math.h"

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

// Up to four vectors of columns, each read by `read`.
template <size_t kVectors, class Read>
WEFT_INLINE void strip_moments(const float* x, size_t rows, size_t columns, Read read, f32x4* means, f32x4* squares) {
  const auto sum = [&](const f32x4* origin, f32x4* totals, auto step) {
    WEFT_UNROLL for (size_t i = 0; i < kVectors; ++i) totals[i] = f32x4{};
    const float* row = x;
    for (size_t left = rows; left > 0; --left, row += columns) {
      WEFT_UNROLL for (size_t i = 0; i < kVectors; ++i) totals[i] = step(totals[i], read(row + 4 * i) - origin[i]);
    }
  };
  f32x4 first[kVectors];
  WEFT_UNROLL for (size_t i = 0; i < kVectors; ++i) first[i] = read(x + 4 * i);
  sum(first, means, [](f32x4 total, f32x4 v) { return total + v; });
  WEFT_UNROLL for (size_t i = 0; i < kVectors; ++i) means[i] = first[i] + means[i] / static_cast<float>(rows);
  sum(means, squares, [](f32x4 total, f32x4 v) { return madd(v, v, total); });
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
  JoinedMoments joined;
  for (size_t done = 0; done < n; done += kPiece) {
    const float* piece = x + done;
    const size_t count = std::min(kPiece, n - done);
    // Measuring from the first element makes the mean of equal values exact.
    const float piece_mean = piece[0] + sum_deviations<false>(piece, count, piece[0]) / static_cast<float>(count);
    const float piece_squares = sum_deviations<true>(piece, count, piece_mean);
    if (count == n) return {piece_mean, piece_squares / static_cast<float>(n)};
    joined.add(count, piece_mean, piece_squares);
  }
  return joined.moments();
}

Moments moments_about_zero(const float* x, size_t n) {
  double squares = 0;
  for (size_t done = 0; done < n; done += kPiece)
    squares += sum_deviations<true>(x + done, std::min(kPiece, n - done), 0);
  return {0, static_cast<float>(squares / static_cast<double>(n))};
}

[[gnu::noinline]] void column_moments(const float* x, size_t rows, size_t columns, float* means, float* squares) {
  size_t column = 0;
  for (; column + 16 <= columns; column += 16) {
    f32x4 mean[4], square[4];
    strip_moments<4>(x + column, rows, columns, load<float>, mean, square);
    WEFT_UNROLL for (size_t i = 0; i < 4; ++i) {
      store(means + column + 4 * i, mean[i]);
      store(squares + column + 4 * i, square[i]);
    }
  }
  for (; column < columns; column += 4) {
    const size_t count = std::min<size_t>(columns - column, 4);
    const auto read = [=](const float* p) { return count == 4 ? load(p) : load_partial(p, count); };
    f32x4 mean, square;
    strip_moments<1>(x + column, rows, columns, read, &mean, &square);
    for (size_t i = 0; i < count; ++i) {
      means[column + i] = mean[i];
      squares[column + i] = square[i];
    }
  }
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
