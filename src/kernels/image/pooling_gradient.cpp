#include "core/parallel.h"
#include "kernels/image/pooling.h"
#include "kernels/movement/copy.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

struct Taps {
  size_t rows, columns, row_step, column_step;
};

// One window, for `count` channels from 1 to 4. The pointers are at its first tap.
WEFT_INLINE void route(const Taps& taps, const float* x, const float* dy, float* dx, size_t count) {
  const auto read = [&](const float* p) { return count == 4 ? load(p) : load_partial(p, count); };
  const auto each_tap = [&](auto visit) {
#pragma nounroll
    for (size_t row = 0; row < taps.rows; ++row) {
#pragma nounroll
      for (size_t column = 0; column < taps.columns; ++column) visit(row * taps.row_step + column * taps.column_step);
    }
  };
  f32x4 best = read(x);
  u32x4 winner = {};
  each_tap([&](size_t at) {
    const f32x4 value = read(x + at);
    const i32x4 stays = (value <= best) | (best != best);
    best = select(stays, best, value);
    winner = select(stays, winner, splat(static_cast<uint32_t>(at)));
  });
  const i32x4 gradient = as<i32x4>(read(dy));
  each_tap([&](size_t at) {
    const f32x4 sum = read(dx + at) + as<f32x4>(gradient & (winner == splat(static_cast<uint32_t>(at))));
    count == 4 ? store(dx + at, sum) : store_partial(dx + at, sum, count);
  });
}

[[gnu::noinline]] void route_row(const Pool& p, size_t rows, const float* x, const float* dy, float* dx) {
  const size_t channels = p.channels;
  Taps taps = {rows, 0, p.rows.dilation * p.columns.input * channels, p.columns.dilation * channels};
  for (size_t column = 0; column < p.columns.output; ++column, dy += channels) {
    const PoolSpan& span = p.columns.spans[column];
    taps.columns = span.taps;
    if (span.taps == 0) continue;
    const size_t first = span.first * channels;
    size_t c = 0;
    for (; c + 4 <= channels; c += 4) route(taps, x + first + c, dy + c, dx + first + c, 4);
    if (c < channels) route(taps, x + first + c, dy + c, dx + first + c, channels % 4);
  }
}

}  // namespace

[[clang::minsize]] void max_pool_gradient(const Pool& p, const float* dy) {
  const size_t row_size = p.columns.input * p.channels, image_size = p.rows.input * row_size;
  // Windows may overlap, so an image belongs to one thread.
  parallel_for(p.batch, 2 * image_size, [&](size_t begin, size_t end) {
    for (size_t image = begin; image < end; ++image) {
      const float* x = static_cast<const float*>(p.x) + image * image_size;
      float* dx = static_cast<float*>(p.y) + image * image_size;
      const float zero = 0;
      fill(dx, &zero, image_size, sizeof zero);
      for (size_t row = 0; row < p.rows.output; ++row) {
        const PoolSpan& span = p.rows.spans[row];
        const float* from = dy + (image * p.rows.output + row) * p.columns.output * p.channels;
        route_row(p, span.taps, x + span.first * row_size, from, dx + span.first * row_size);
      }
    }
  });
}

}  // namespace weft::kernels
