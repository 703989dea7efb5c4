#include "kernels/image/resample.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// One output position, in vectors along `inner`, which is at least 4.
[[gnu::noinline]] void blend_rows(const float* x, const uint32_t* indices, const float* weights, size_t taps, float* y,
                                  size_t inner) {
  size_t i = 0;
  for (; i + 16 <= inner; i += 16) {
    f32x4 a{}, b{}, c{}, d{};
#pragma nounroll
    for (size_t tap = 0; tap < taps; ++tap) {
      if (weights[tap] == 0) continue;
      const float* p = x + indices[tap] * inner + i;
      const f32x4 weight = load_splat(weights + tap);
      a = madd(load(p), weight, a);
      b = madd(load(p + 4), weight, b);
      c = madd(load(p + 8), weight, c);
      d = madd(load(p + 12), weight, d);
    }
    store(y + i, a);
    store(y + i + 4, b);
    store(y + i + 8, c);
    store(y + i + 12, d);
  }
  for (; i < inner; i += 4) {
    const size_t at = std::min(i, inner - 4);
    f32x4 a{};
#pragma nounroll
    for (size_t tap = 0; tap < taps; ++tap) {
      if (weights[tap] != 0) a = madd(load(x + indices[tap] * inner + at), splat(weights[tap]), a);
    }
    store(y + at, a);
  }
}

// Where `inner` is too short for that, the lanes are four lines of the tensor, a line being one (outer, inner) pair.
// The last group repeats its last line.
[[gnu::noinline]] void blend_lines(const Resample<float>& p, size_t group, size_t begin, size_t end) {
  const size_t inner = p.inner, taps = p.taps;
  const float* x[4];
  float* y[4];
  for (size_t lane = 0; lane < 4; ++lane) {
    const size_t line = std::min(group * 4 + lane, p.outer * inner - 1);
    x[lane] = p.x + line / inner * p.length * inner + line % inner;
    y[lane] = p.y + line / inner * p.outputs * inner + line % inner;
  }
  const uint32_t* index = p.indices + begin * taps;
  const float* weight = p.weights + begin * taps;
  for (size_t i = begin * inner; i < end * inner; i += inner) {
    f32x4 sum{};
#pragma nounroll
    for (const float* last = weight + taps; weight != last; ++weight, ++index) {
      if (*weight == 0) continue;
      const size_t at = *index * inner;
      sum = madd(f32x4{x[0][at], x[1][at], x[2][at], x[3][at]}, load_splat(weight), sum);
    }
    for (size_t lane = 0; lane < 4; ++lane) y[lane][i] = sum[lane];
  }
}

// The lanes are left, right, top and bottom.
[[gnu::noinline]] void find_taps(const BilinearGrid& grid, size_t begin, size_t end, uint32_t* indices,
                                 float* weights) {
  const auto width = static_cast<float>(grid.width), height = static_cast<float>(grid.height);
  const f32x4 last = f32x4{width, width, height, height} - 1, margin = splat(grid.align_corners ? 0.0F : 0.5F);
  const f32x4 half_span = last / 2 + margin, side{0, 1, 0, 1}, zero{}, one = splat(1.0F), rounder = splat(0x1p23F);
  const f32x4 reach = grid.repeat_border ? zero : one;
  const u32x4 step{1, 1, grid.width, grid.width};
  for (size_t i = begin; i < end; ++i) {
    const float x = grid.points[2 * i], y = grid.points[2 * i + 1];
    const f32x4 at = clamp((f32x4{x, x, y, y} + one) * half_span - margin, -reach, last + reach);
    const f32x4 pixel = __builtin_elementwise_floor(at) + side;
    // With the operands in this order a NaN becomes pixel 0, and stays in the weight.
    const f32x4 inside = min(last, max(zero, pixel));
    const f32x4 weight = select((pixel < zero) | (pixel > last), zero, one - abs(pixel - at));
    const u32x4 offset = (as<u32x4>(inside + rounder) - as<u32x4>(rounder)) * step;
    store(indices + 4 * i,
          __builtin_shufflevector(offset, offset, 0, 1, 0, 1) + __builtin_shufflevector(offset, offset, 2, 2, 3, 3));
    store(weights + 4 * i,
          __builtin_shufflevector(weight, weight, 0, 1, 0, 1) * __builtin_shufflevector(weight, weight, 2, 2, 3, 3));
  }
}

}  // namespace

void find_bilinear_taps(const BilinearGrid& grid, uint32_t* indices, float* weights) {
  parallel_for(grid.count, 24, [&](size_t begin, size_t end) { find_taps(grid, begin, end, indices, weights); });
}

void resample(const Resample<float>& p) {
  const bool by_rows = p.inner >= 4;
  const size_t groups = by_rows ? p.outer : ceil_div<size_t>(p.outer * p.inner, 4);
  parallel_for(groups * p.outputs, p.taps * (p.inner / 2 + 6), [&](size_t begin, size_t end) {
    while (begin < end) {
      const size_t group = begin / p.outputs, first = begin % p.outputs;
      const size_t last = std::min(p.outputs, first + (end - begin));
      begin += last - first;
      if (!by_rows) {
        blend_lines(p, group, first, last);
        continue;
      }
      for (size_t i = first; i < last; ++i) {
        blend_rows(p.x + group * p.length * p.inner, p.indices + i * p.taps, p.weights + i * p.taps, p.taps,
                   p.y + (group * p.outputs + i) * p.inner, p.inner);
      }
    }
  });
}

}  // namespace weft::kernels
