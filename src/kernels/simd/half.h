#pragma once

#include "kernels/simd/math.h"

// The 16-bit floats, as their bits.
namespace weft::simd {

// As `constant`, for integers.
template <uint32_t Bits>
WEFT_INLINE i32x4 bits() {
  static constexpr uint32_t kBits = Bits;
  return as<i32x4>(load_splat(&kBits));
}

// Turns four float16, each in the high half of a lane whose low half is zero, into float32. It makes no subnormal
// float32 on the way, since arithmetic on those is slow.
class HalfWidener {
 public:
  WEFT_INLINE f32x4 operator()(u32x4 halves) const {
    const i32x4 magnitude = as<i32x4>(halves) & magnitude_mask_;
    // Infinity and NaN need the exponent's bias added twice, to fill its field.
    const auto normal = as<f32x4>((magnitude >> 3) + bias_ + (bias_ & (magnitude > largest_finite_)));
    // A subnormal has no leading one, but the exponent of the least normal. For any other this is the larger.
    const f32x4 value = min(normal, (normal + normal) - least_normal_);
    return as<f32x4>(as<i32x4>(value) | (as<i32x4>(halves) ^ magnitude));
  }

 private:
  i32x4 magnitude_mask_ = bits<0x7fff0000>();
  i32x4 largest_finite_ = bits<0x7bff0000>();
  i32x4 bias_ = bits<112 << 23>();
  f32x4 least_normal_ = constant<0x1p-14F>();
};

// The same for bfloat16, which is the high half of a float32.
struct BfloatWidener {
  WEFT_INLINE f32x4 operator()(u32x4 halves) const { return as<f32x4>(halves); }
};

// Eight 16-bit floats as two vectors.
template <class Widener>
WEFT_INLINE void load_eight(const uint16_t* x, const Widener& widen, f32x4 (&floats)[2]) {
  const u16x8 v = load(x);
  floats[0] = widen(__builtin_convertvector(__builtin_shufflevector(v, v, 0, 1, 2, 3), u32x4) << 16);
  floats[1] = widen(__builtin_convertvector(__builtin_shufflevector(v, v, 4, 5, 6, 7), u32x4) << 16);
}

template <class Widener>
WEFT_INLINE float widen_one(uint16_t x, const Widener& widen) {
  return widen(splat(uint32_t{x} << 16))[0];
}

}  // namespace weft::simd
