#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __wasm_simd128__
#include <wasm_simd128.h>
#endif

// 128-bit vectors for the kernels. Arithmetic, comparisons, shifts and shuffles use Clang's vector operators, which
// compile for any target. Each instruction beyond those is wrapped here with a portable twin, so that the same kernels
// run natively under the sanitizers. Only files in src/kernels may include this: they alone are compiled twice, with
// and without relaxed SIMD.
namespace weft::simd {

#define WEFT_INLINE [[gnu::always_inline]] inline
// Before a loop with a constant count, so that arrays of vectors become registers.
#define WEFT_UNROLL _Pragma("clang loop unroll(full)")

template <class T, size_t N = 16 / sizeof(T)>
using Vector [[gnu::vector_size(N * sizeof(T))]] = T;

using f32x4 = Vector<float>;
using f64x2 = Vector<double>;
using i8x16 = Vector<int8_t>;
using u8x16 = Vector<uint8_t>;
using i16x8 = Vector<int16_t>;
using u16x8 = Vector<uint16_t>;
using i32x4 = Vector<int32_t>;
using u32x4 = Vector<uint32_t>;
using i64x2 = Vector<int64_t>;

#ifdef __wasm_relaxed_simd__
inline constexpr bool kRelaxed = true;
#else
inline constexpr bool kRelaxed = false;
#endif

template <class To, class From>
WEFT_INLINE To as(From v) {
  return __builtin_bit_cast(To, v);
}

// Memory needs no alignment.
template <class T>
WEFT_INLINE Vector<T> load(const T* p) {
  Vector<T> v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

template <class T>
WEFT_INLINE void store(T* p, Vector<T> v) {
  __builtin_memcpy(p, &v, sizeof v);
}

template <class T>
WEFT_INLINE Vector<T> splat(T x) {
  return x - Vector<T>{};
}

// The first `count` lanes, 1 to 3, for the tail of a loop. The other lanes load as `fill`.
WEFT_INLINE f32x4 load_partial(const float* p, size_t count, float fill = 0) {
  return f32x4{p[0], count > 1 ? p[1] : fill, count > 2 ? p[2] : fill, fill};
}

WEFT_INLINE void store_partial(float* p, f32x4 v, size_t count) {
  p[0] = v[0];
  if (count > 1) p[1] = v[1];
  if (count > 2) p[2] = v[2];
}

// The load is volatile so that LLVM neither merges neighbouring ones into a load and shuffles, nor hoists them.
template <class T>
WEFT_INLINE Vector<T> load_splat(const T* p) {
  return splat<T>(*static_cast<const volatile T*>(p));
}

// The same for a whole vector of 4-byte elements: loads that stay in order keep few registers live.
template <class T>
WEFT_INLINE Vector<T> load_in_order(const T* p) {
  using Unaligned [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = T;
  return *reinterpret_cast<const volatile Unaligned*>(p);
}

// Stops LLVM from regrouping the arithmetic on either side. For a vector that would take more registers, and for a
// loop's pointer it would turn each constant offset into an addition.
template <class T>
WEFT_INLINE void pin([[maybe_unused]] T& v) {
#ifdef __wasm_simd128__
  asm volatile("" : "+r"(v));
#endif
}

// A splat from an address that is worked out first. With an offset of its own, JavaScriptCore would load it through an
// integer register, and V8 would keep a register for that offset.
template <class T>
WEFT_INLINE Vector<T> load_splat_at(const T* p) {
  pin(p);
  return load_splat(p);
}

// Always false, but the compilers cannot tell. `if (fence(p, i)) return;` ends a basic block with the sums so far in
// use. That is for V8's older compiler (Node 20 and 22), which puts all the loads of a block ahead of its arithmetic,
// and spills them. `moving` is a pointer that the loop advances, and `index` a small number that differs among its
// fences. No object lies at so low an address.
WEFT_INLINE bool fence(const void* moving, size_t index) {
  auto address = reinterpret_cast<uintptr_t>(moving);
  pin(address);
  return __builtin_expect(static_cast<long>(address == index + 1), 0) != 0;
}

// a * b + c, fused if the binary and the processor can.
WEFT_INLINE f32x4 madd(f32x4 a, f32x4 b, f32x4 c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
  return a * b + c;
#endif
}

// Lanes of `a` where the mask is all ones, and of `b` where it is zero.
template <class V, class Mask>
WEFT_INLINE V select(Mask mask, V a, V b) {
  return as<V>((mask & as<Mask>(a)) | (~mask & as<Mask>(b)));
}

// One instruction each on x86. A NaN in `a` is kept; a NaN in `b` is ignored.
WEFT_INLINE f32x4 min(f32x4 a, f32x4 b) {
#ifdef __wasm_simd128__
  return as<f32x4>(wasm_f32x4_pmin(as<v128_t>(a), as<v128_t>(b)));
#else
  return select(b < a, b, a);
#endif
}

WEFT_INLINE f32x4 max(f32x4 a, f32x4 b) {
#ifdef __wasm_simd128__
  return as<f32x4>(wasm_f32x4_pmax(as<v128_t>(a), as<v128_t>(b)));
#else
  return select(a < b, b, a);
#endif
}

WEFT_INLINE f32x4 clamp(f32x4 x, f32x4 low, f32x4 high) { return min(max(x, low), high); }
WEFT_INLINE f32x4 abs(f32x4 x) { return __builtin_elementwise_abs(x); }
WEFT_INLINE f32x4 to_float(i32x4 x) { return __builtin_convertvector(x, f32x4); }

WEFT_INLINE float sum_lanes(f32x4 v) { return (v[0] + v[2]) + (v[1] + v[3]); }

WEFT_INLINE float max_lanes(f32x4 v) {
  v = max(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
  return max(v, __builtin_shufflevector(v, v, 1, 0, 3, 2))[0];
}

// Transposes four rows in place.
WEFT_INLINE void transpose4(f32x4& a, f32x4& b, f32x4& c, f32x4& d) {
  const f32x4 ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const f32x4 ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const f32x4 cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const f32x4 cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  a = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  b = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  c = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  d = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

}  // namespace weft::simd
