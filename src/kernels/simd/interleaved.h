#pragma once

#include <type_traits>

#include "kernels/simd/simd.h"

// Several vectors that take each step of a calculation in turn. One long chain of dependent steps fills the
// processor's scheduler and leaves its units idle; a few chains side by side run much faster, with the same
// bits.
namespace weft::simd {

// With the registers of x86, the most that helps.
inline constexpr size_t kInterleavedCount = 4;

struct Interleaved {
  f32x4 parts[kInterleavedCount];
};

template <class... V>
concept AnyInterleaved = (std::is_same_v<V, Interleaved> || ...);

WEFT_INLINE f32x4 part(f32x4 v, size_t) { return v; }
WEFT_INLINE f32x4 part(const Interleaved& v, size_t index) { return v.parts[index]; }

// Applies `f` to plain vectors, or to each part, with any plain vector shared. Pins keep LLVM from undoing the order.
template <class F, class... V>
WEFT_INLINE auto each(F f, V... v) {
  if constexpr (AnyInterleaved<V...>) {
    Interleaved result;
    WEFT_UNROLL for (size_t i = 0; i < kInterleavedCount; ++i) pin(result.parts[i] = f(part(v, i)...));
    return result;
  } else {
    return f(v...);
  }
}

#define WEFT_FOR_INTERLEAVED(name, expression)                             \
  template <class A, class B>                                              \
    requires AnyInterleaved<A, B>                                          \
  WEFT_INLINE Interleaved name(A left, B right) {                          \
    return each([](f32x4 a, f32x4 b) { return expression; }, left, right); \
  }
WEFT_FOR_INTERLEAVED(operator+, a + b)
WEFT_FOR_INTERLEAVED(operator-, a - b)
WEFT_FOR_INTERLEAVED(operator*, (a * b))
WEFT_FOR_INTERLEAVED(operator/, a / b)
WEFT_FOR_INTERLEAVED(min, min(a, b))
WEFT_FOR_INTERLEAVED(max, max(a, b))
#undef WEFT_FOR_INTERLEAVED

template <class A, class B, class C>
  requires AnyInterleaved<A, B, C>
WEFT_INLINE Interleaved madd(A a, B b, C c) {
  return each([](f32x4 x, f32x4 y, f32x4 z) { return madd(x, y, z); }, a, b, c);
}

WEFT_INLINE Interleaved clamp(Interleaved x, f32x4 low, f32x4 high) { return min(max(x, low), high); }

WEFT_INLINE Interleaved load_interleaved(const float* p) {
  Interleaved v;
  WEFT_UNROLL for (size_t i = 0; i < kInterleavedCount; ++i) v.parts[i] = load(p + 4 * i);
  return v;
}

WEFT_INLINE void store(float* p, const Interleaved& v) {
  WEFT_UNROLL for (size_t i = 0; i < kInterleavedCount; ++i) store(p + 4 * i, v.parts[i]);
}

}  // namespace weft::simd
