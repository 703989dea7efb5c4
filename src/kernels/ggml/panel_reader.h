#pragma once

#include "kernels/ggml/activations.h"
#include "kernels/ggml/panels.h"
#include "kernels/simd/integer.h"

// Decodes a panel as a kernel walks along it. Each result is two vectors: the first four columns, and the last four.
namespace weft::kernels {

// Relaxed SIMD multiplies bytes exactly only if the weights have at most seven bits.
constexpr bool takes_bytes(const GgmlType& type) { return simd::kFastByteDot && type.bits() < 8; }

// The weights of a span are (value - middle) * scale + offset.
struct SpanScales {
  simd::f32x4 scale, offset;
};

template <size_t kIndex>
class PanelReader {
 public:
  static constexpr GgmlType kType = kGgmlTypes[kIndex];
  static constexpr size_t kSpans = kGgmlGroup / kType.span_size();
  static constexpr size_t kSpanSteps = kType.span_size() / 4;

  WEFT_INLINE explicit PanelReader(const uint32_t* panel) : words_(panel) {}

  const uint32_t* position() const { return words_; }

  WEFT_INLINE void start_block() {
    header_ = words_;
    simd::pin(words_ += header_words(kType));
  }
  WEFT_INLINE void end_group() { simd::pin(words_ += group_words(kType)); }

  // Steps `step` and `step + 1` of the group, as unsigned bytes.
  WEFT_INLINE void read_steps(size_t step, size_t half, simd::u32x4 (&values)[2]) const {
    using namespace simd;
    constexpr size_t kLow = kType.low.bits, kHigh = kType.high.bits;
    const uint32_t* low = words_ + factor_words(kType) + 4 * half;
    const u32x4 packed = load_in_order(low + word_of_step(step, kLow));
    if constexpr (kLow == 8) {
      values[0] = packed;
      values[1] = load_in_order(low + word_of_step(step + 1, kLow));
      return;
    }
    WEFT_UNROLL for (size_t i = 0; i < 2; ++i) {
      values[i] = (packed >> static_cast<uint32_t>(shift_of_step(step + i, kLow))) & low_mask_;
      if constexpr (kType.coding == GgmlCoding::kCodebook) values[i] = look_up_bytes(codebook_, values[i]);
    }
    if constexpr (kHigh > 0) {
      const u32x4 high = load_in_order(low + kLow * kPanelColumns + word_of_step(step, kHigh));
      WEFT_UNROLL for (size_t i = 0; i < 2; ++i) {
        const int left = static_cast<int>(kLow) - static_cast<int>(shift_of_step(step + i, kHigh));
        values[i] |= (left >= 0 ? high << left : high >> -left) & high_mask_;
      }
    }
  }

  WEFT_INLINE SpanScales read_scales(size_t span, size_t half) const {
    using namespace simd;
    f32x4 scale = read_halves(header_, half);
    f32x4 minimum = {};
    if constexpr (kType.has_minimum) minimum = read_halves(header_ + kCellWords, half);
    if constexpr (kType.factors == GgmlFactors::kTwoScales) {
      scale *= to_float(read_factors(half, 8 * span, 8) - opaque_splat(kType.middle_factor()));
    } else if constexpr (kType.factors != GgmlFactors::kNone) {
      constexpr size_t kBits = 8 / kSpans;
      scale *= to_float(read_factors(half, 8 * span, kBits));
      minimum *= to_float(-read_factors(half, 8 * span + kBits, kBits));
    }
    if constexpr (!kType.has_minimum) return {scale, {}};
    return {scale, madd(scale, opaque_splat(static_cast<float>(kType.middle())), minimum)};
  }

 private:
  // A finite float16, moved into a float32's fields, is 2^112 times too small.
  WEFT_INLINE simd::f32x4 read_halves(const uint32_t* cell, size_t half) const {
    using namespace simd;
    const u32x4 words = half == 0 ? load(cell) << 16 : load(cell);
    return as<f32x4>(as<u32x4>(as<i32x4>(words) >> 3) & half_fields_) * half_range_;
  }

  WEFT_INLINE simd::i32x4 read_factors(size_t half, size_t first_bit, size_t bits) const {
    const auto above = static_cast<uint32_t>(32 - 16 * half - first_bit - bits);
    return simd::as<simd::i32x4>(simd::load(words_) << above >> static_cast<uint32_t>(32 - bits));
  }

  WEFT_INLINE static simd::u32x4 byte_mask(size_t first_bit, size_t bits) {
    return simd::opaque_splat(static_cast<uint32_t>(((1U << bits) - 1) << first_bit) * 0x01010101U);
  }

  const uint32_t* words_;
  const uint32_t* header_ = nullptr;
  const simd::u32x4 low_mask_ = kType.low.bits < 8 ? byte_mask(0, kType.low.bits) : simd::u32x4{};
  const simd::u32x4 high_mask_ = kType.high.bits > 0 ? byte_mask(kType.low.bits, kType.high.bits) : simd::u32x4{};
  const simd::u32x4 half_fields_ = simd::opaque_splat(0x8fffe000U);
  const simd::f32x4 half_range_ = simd::opaque_splat(0x1p112F);
  const simd::u32x4 codebook_ = kType.coding == GgmlCoding::kCodebook
                                    ? simd::load_as<simd::u32x4>(kGgmlCodebook) ^ simd::opaque_splat(0x80808080U)
                                    : simd::u32x4{};
};

}  // namespace weft::kernels
