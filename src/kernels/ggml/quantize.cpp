#include "kernels/ggml/quantize.h"

#include <cmath>
#include <cstring>

#include "core/parallel.h"
#include "kernels/elementwise/cast.h"
#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr size_t kVectors = kGgmlGroup / 4;

// The value of the largest magnitude, or NaN unless all are finite.
WEFT_INLINE float extreme_of(const float* x) {
  f32x4 highest = {}, lowest = {}, zeros = {};
  WEFT_UNROLL for (size_t i = 0; i < kVectors; ++i) {
    const f32x4 v = load(x + 4 * i);
    highest = max(highest, v);
    lowest = min(lowest, v);
    zeros += v * 0;
  }
  const float high = max_lanes(highest), low = -max_lanes(-lowest);
  return (high >= -low ? high : low) + sum_lanes(zeros);
}

// Sixteen values, times `inverse`, as the nearest integers in [-middle, middle).
WEFT_INLINE i8x16 round_sixteen(const float* x, float inverse, float middle) {
  i32x4 whole[4];
  WEFT_UNROLL for (size_t i = 0; i < 4; ++i) {
    whole[i] = round_small(clamp(load(x + 4 * i) * inverse, splat(-middle), splat(middle - 1)), splat(kRoundingBias));
  }
  return narrow(narrow(whole[0], whole[1]), narrow(whole[2], whole[3]));
}

}  // namespace

void quantize_ggml(const float* x, size_t count, const GgmlType& type, uint8_t* blocks) {
  CastLoop* const to_half = find_cast_loop(DType::kFloat32, DType::kFloat16);
  CastLoop* const from_half = find_cast_loop(DType::kFloat16, DType::kFloat32);
  const auto middle = static_cast<float>(type.middle());
  const bool is_bytes = type.bits() == 8;
  parallel_for(count, 2 * kGgmlGroup, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const float* group = x + i * kGgmlGroup;
      uint8_t* block = blocks + i * type.block_bytes;
      // With so few values it pays to use all sixteen, by giving the extreme -8 whatever its sign.
      float scale = is_bytes ? std::abs(extreme_of(group)) / (middle - 1) : extreme_of(group) / -middle;
      uint16_t stored = 0;
      to_half(&scale, &stored, 1);
      from_half(&stored, &scale, 1);
      std::memcpy(block, &stored, sizeof stored);
      const float inverse = scale == 0 ? 0 : 1 / scale;
      const auto first = as<u8x16>(round_sixteen(group, inverse, middle));
      const auto second = as<u8x16>(round_sixteen(group + 16, inverse, middle));
      if (is_bytes) store(block + type.low.offset + 16, second);
      store(block + type.low.offset, is_bytes ? first : (first + 8) | (second + 8) << 4);
    }
  });
}

}  // namespace weft::kernels
