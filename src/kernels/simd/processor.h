#pragma once

#include <cstdint>

#include "kernels/simd/simd.h"

namespace weft::simd {

// The same instructions cost differently on the two families, and ARM has 32 vector registers where x86 has 16. So some
// kernels have a form for each. Both forms run anywhere, and give the same bits.
enum class Processor : uint8_t { kX86, kArm };

// WebAssembly does not say what it runs on, but x86 alone sets the sign of the NaN that an invalid operation makes.
inline Processor detect_processor() noexcept {
  volatile float zero = 0;
  return __builtin_signbit(zero / zero) != 0 ? Processor::kX86 : Processor::kArm;
}

// Tests assign to it, to run both forms.
inline Processor tuned_for = detect_processor();

// Whether `madd` rounds once. Even with relaxed SIMD it does not in JavaScriptCore on x86, or on an old processor.
inline bool fuses_multiply_add() noexcept {
  static constexpr float kNearOne = 1 + 0x1p-12F;
  const f32x4 x = load_splat(&kNearOne);
  return madd(x, x, -(x * x))[0] != 0;
}

}  // namespace weft::simd
