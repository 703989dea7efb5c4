#include "kernels/ggml/activations.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Keeps the reciprocal of a span's scale finite.
constexpr float kLeastMagnitude = 0x1p-110F;

// Magnitudes have the order of their bits, in which NaN is the largest.
template <size_t kVectors>
WEFT_INLINE float largest_magnitude(const f32x4 (&x)[kVectors], i32x4 magnitude_mask) {
  i32x4 largest = {};
  WEFT_UNROLL for (const f32x4 v : x) largest = __builtin_elementwise_max(largest, as<i32x4>(v) & magnitude_mask);
  largest = __builtin_elementwise_max(largest, __builtin_shufflevector(largest, largest, 2, 3, 0, 1));
  return as<f32x4>(__builtin_elementwise_max(largest, __builtin_shufflevector(largest, largest, 1, 0, 3, 2)))[0];
}

WEFT_INLINE u32x4 evens_then_odds(i16x8 v) { return as<u32x4>(__builtin_shufflevector(v, v, 0, 2, 1, 3, 4, 6, 5, 7)); }

template <size_t kSize>
[[gnu::noinline]] void round_each(const float* row, size_t depth, uint32_t middle, DotForm form, uint32_t* words) {
  constexpr size_t kSteps = kSize / 4;
  const float limit = form == DotForm::kInt16 ? INT16_MAX : INT8_MAX;
  const i32x4 magnitude_mask = opaque_splat(INT32_MAX);
  const f32x4 bias = opaque_splat(kRoundingBias);
  for (const float* end = row + depth; row != end; row += kSize, words += kTailWords) {
    f32x4 x[kSteps];
    WEFT_UNROLL for (size_t step = 0; step < kSteps; ++step) x[step] = load(row + 4 * step);
    const float largest = largest_magnitude(x, magnitude_mask);
    const float magnitude = std::max(largest, kLeastMagnitude);
    const f32x4 inverse = splat(limit / magnitude);
    u32x4 sums = {};
    WEFT_UNROLL for (size_t step = 0; step < kSteps; step += 4) {
      i32x4 whole[4];
      WEFT_UNROLL for (size_t i = 0; i < 4; ++i) sums += as<u32x4>(whole[i] = round_small(x[step + i] * inverse, bias));
      const i16x8 first = narrow(whole[0], whole[1]), second = narrow(whole[2], whole[3]);
      if (form == DotForm::kInt16) {
        store(words, evens_then_odds(first));
        store(words + 4, evens_then_odds(second));
      } else {
        store(words, as<u32x4>(narrow(first, second)));
      }
      words += 4 * step_words(form);
    }
    const uint32_t front = sums[0] + sums[1], back = sums[2] + sums[3];
    words[kStart] =
        form == DotForm::kBytePairs ? (-middle * front & 0xffff) | (-middle * back << 16) : -middle * (front + back);
    // A tiny scale for a span of zeros would make subnormal products, which are slow.
    float scale = largest == 0 ? 0 : magnitude / limit;
    if (!std::isfinite(largest)) scale = NAN;
    words[kScale] = std::bit_cast<uint32_t>(scale);
    words[kSum] = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(front + back)) * scale);
  }
}

}  // namespace

void round_spans(const float* row, size_t depth, const GgmlType& type, DotForm form, uint32_t* words) {
  const auto round = type.span_size() == kGgmlGroup ? round_each<kGgmlGroup> : round_each<kGgmlGroup / 2>;
  round(row, depth, static_cast<uint32_t>(type.middle()), form, words);
}

}  // namespace weft::kernels
