#include "kernels/quantized/quantize.h"

#include <algorithm>
#include <cstring>

#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Elements per step of the vector loops.
constexpr size_t kStep = 16;

// `count` is a multiple of kStep.
template <bool kPerElement>
[[gnu::noinline]] void quantize_steps(const float* x, uint8_t* y, size_t count, const float* scales, const float* zeros,
                                      QuantRange range) {
  // Unsigned quantised values are narrowed as signed ones, 128 lower, and then flipped.
  const int shift = range.high > 127 ? 128 : 0;
  const u8x16 flip = splat(static_cast<uint8_t>(shift));
  const f32x4 bias = opaque_splat(kRoundingBias);
  const i32x4 offset = as<i32x4>(bias) + shift;
  const f32x4 low = splat(static_cast<float>(range.low));
  const f32x4 high = splat(static_cast<float>(range.high));
  const f32x4 one_scale = splat(*scales);
  const f32x4 one_zero = splat(*zeros);
  const auto quants = [&](size_t i) {
    const f32x4 scale = kPerElement ? load(scales + i) : one_scale;
    const f32x4 zero = kPerElement ? load(zeros + i) : one_zero;
    const f32x4 clamped = min(max(low - zero, load(x + i) / scale), high - zero);
    // The zero is added after rounding, or an odd one would send ties the other way.
    return as<i32x4>((clamped + bias) + zero) - offset;
  };
  for (size_t i = 0; i < count; i += kStep) {
    store(y + i, as<u8x16>(narrow(narrow(quants(i), quants(i + 4)), narrow(quants(i + 8), quants(i + 12)))) ^ flip);
  }
}

// Flipping the top bit of a signed quantised value gives an unsigned one, 128 higher.
constexpr uint16_t sign_flip(bool is_signed) { return is_signed ? 128 : 0; }

}  // namespace

void quantize(const float* x, uint8_t* y, size_t count, const Affine& affine, QuantRange range) {
  const auto steps = affine.per_element ? quantize_steps<true> : quantize_steps<false>;
  const size_t whole = count / kStep * kStep;
  if (whole > 0) steps(x, y, whole, affine.scale, affine.zero, range);
  if (whole == count) return;
  float rest[3][kStep] = {};
  uint8_t quants[kStep];
  for (size_t i = whole; i < count; ++i) {
    const size_t parameter = affine.per_element ? i : 0;
    rest[0][i - whole] = x[i];
    rest[1][i - whole] = affine.scale[parameter];
    rest[2][i - whole] = affine.zero[parameter];
  }
  steps(rest[0], quants, kStep, rest[1], rest[2], range);
  std::memcpy(y + whole, quants, count - whole);
}

void dequantize(const uint8_t* x, bool is_signed, float* y, size_t count, const Affine& affine) {
  if (count == 0) return;
  const uint16_t flip = sign_flip(is_signed);
  const auto shift = static_cast<float>(flip);
  const float* scales = affine.scale;
  const float* zeros = affine.zero;
  const bool per_element = affine.per_element;
  f32x4 scale = splat(*scales);
  f32x4 zero = splat(*zeros + shift);
  const u16x8 flips = splat(flip);
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const auto quants = as<i16x8>(load_widened(x + i) ^ flips);
    const i32x4 halves[2] = {widen_low(quants), widen_high(quants)};
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      if (per_element) {
        scale = load(scales + i + 4 * half);
        zero = load(zeros + i + 4 * half) + shift;
      }
      store(y + i + 4 * half, (to_float(halves[half]) - zero) * scale);
    }
  }
  for (; i < count; ++i) {
    const size_t parameter = per_element ? i : 0;
    y[i] = (static_cast<float>(x[i] ^ flip) - (zeros[parameter] + shift)) * scales[parameter];
  }
}

void map_bytes(const uint8_t* x, const uint8_t* table, uint8_t* y, size_t count) {
#pragma unroll 8
  for (size_t i = 0; i < count; ++i) y[i] = table[x[i]];
}

void extend_range(const float* x, size_t count, float& low, float& high) {
  f32x4 lows[2] = {splat(low), splat(low)};
  f32x4 highs[2] = {splat(high), splat(high)};
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma unroll
    for (size_t half = 0; half < 2; ++half) {
      const f32x4 v = load(x + i + 4 * half);
      lows[half] = min(lows[half], v);
      highs[half] = max(highs[half], v);
    }
  }
  for (; i < count; ++i) {
    lows[0] = min(lows[0], splat(x[i]));
    highs[0] = max(highs[0], splat(x[i]));
  }
  low = -max_lanes(-min(lows[0], lows[1]));
  high = max_lanes(max(highs[0], highs[1]));
}

void center(const uint8_t* x, bool is_signed, uint8_t zero, int16_t* y, size_t count) {
  const uint16_t flip = sign_flip(is_signed);
  const auto offset = static_cast<int16_t>(zero ^ flip);
  size_t i = 0;
  for (; i + 8 <= count; i += 8) store(y + i, as<i16x8>(load_widened(x + i) ^ flip) - offset);
  for (; i < count; ++i) y[i] = static_cast<int16_t>((x[i] ^ flip) - offset);
}

}  // namespace weft::kernels
