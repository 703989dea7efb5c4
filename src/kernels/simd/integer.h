#pragma once

#include "kernels/simd/simd.h"

// The integer instructions that quantised kernels need, each with a portable twin, as in kernels/simd/simd.h.
namespace weft::simd {

// Whether to use dot_byte_pairs. A native build does, so that the sanitizers see the kernels that need it.
#ifdef __wasm_simd128__
inline constexpr bool kFastByteDot = kRelaxed;
#else
inline constexpr bool kFastByteDot = true;
#endif

// Any 16 bytes, as a vector of another type.
template <class V>
WEFT_INLINE V load_as(const void* p) {
  V v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

// These treat the int16 halves of each lane separately.
WEFT_INLINE u32x4 add_halves(u32x4 a, u32x4 b) { return as<u32x4>(as<u16x8>(a) + as<u16x8>(b)); }
WEFT_INLINE u32x4 subtract_halves(u32x4 a, u32x4 b) { return as<u32x4>(as<u16x8>(a) - as<u16x8>(b)); }

// Eight bytes, zero-extended.
WEFT_INLINE u16x8 load_widened(const uint8_t* p) {
  Vector<uint8_t, 8> v;
  __builtin_memcpy(&v, p, sizeof v);
  return __builtin_convertvector(v, u16x8);
}

WEFT_INLINE i32x4 widen_low(i16x8 v) {
  return __builtin_convertvector(__builtin_shufflevector(v, v, 0, 1, 2, 3), i32x4);
}
WEFT_INLINE i32x4 widen_high(i16x8 v) {
  return __builtin_convertvector(__builtin_shufflevector(v, v, 4, 5, 6, 7), i32x4);
}

// Each lane holds two int16. Gives the sum of their two products, unsigned so that sums of these may wrap.
WEFT_INLINE u32x4 dot_pairs(u32x4 a, u32x4 b) {
#ifdef __wasm_simd128__
  return as<u32x4>(wasm_i32x4_dot_i16x8(as<v128_t>(a), as<v128_t>(b)));
#else
  const auto low = [](u32x4 v) { return as<i32x4>(v << 16) >> 16; };
  return as<u32x4>(low(a) * low(b)) + as<u32x4>((as<i32x4>(a) >> 16) * (as<i32x4>(b) >> 16));
#endif
}

// The same from int8 to int16. The bytes of `b` must be in 0..127.
WEFT_INLINE u16x8 dot_byte_pairs(u32x4 a, u32x4 b) {
#ifdef __wasm_relaxed_simd__
  return as<u16x8>(wasm_i16x8_relaxed_dot_i8x16_i7x16(as<v128_t>(a), as<v128_t>(b)));
#else
  const auto low = [](u32x4 v) { return as<i16x8>(as<u16x8>(v) << 8) >> 8; };
  return as<u16x8>(low(a) * low(b)) + as<u16x8>((as<i16x8>(a) >> 8) * (as<i16x8>(b) >> 8));
#endif
}

// The sum of the two int16 in each lane.
WEFT_INLINE i32x4 add_pairs(u32x4 v) {
#ifdef __wasm_simd128__
  return as<i32x4>(wasm_i32x4_extadd_pairwise_i16x8(as<v128_t>(v)));
#else
  return (as<i32x4>(v << 16) >> 16) + (as<i32x4>(v) >> 16);
#endif
}

// Adds the four products of int8 in each lane to `sums`. The bytes of `b` must be in 0..127. One instruction on ARM.
WEFT_INLINE u32x4 add_byte_quads(u32x4 a, u32x4 b, u32x4 sums) {
#ifdef __wasm_relaxed_simd__
  return as<u32x4>(wasm_i32x4_relaxed_dot_i8x16_i7x16_add(as<v128_t>(a), as<v128_t>(b), as<v128_t>(sums)));
#else
  return sums + as<u32x4>(add_pairs(as<u32x4>(dot_byte_pairs(a, b))));
#endif
}

// The byte of `table` that each byte of `indices` names. Each must be below 16.
WEFT_INLINE u32x4 look_up_bytes(u32x4 table, u32x4 indices) {
#ifdef __wasm_relaxed_simd__
  return as<u32x4>(wasm_i8x16_relaxed_swizzle(as<v128_t>(table), as<v128_t>(indices)));
#elif defined(__wasm_simd128__)
  return as<u32x4>(wasm_i8x16_swizzle(as<v128_t>(table), as<v128_t>(indices)));
#else
  u8x16 found = {};
  for (size_t i = 0; i < sizeof found; ++i) found[i] = as<u8x16>(table)[as<u8x16>(indices)[i]];
  return as<u32x4>(found);
#endif
}

// Half of each magnitude, rounded up.
WEFT_INLINE u8x16 half_magnitudes(i8x16 v) {
#ifdef __wasm_simd128__
  return as<u8x16>(wasm_u8x16_avgr(wasm_i8x16_abs(as<v128_t>(v)), v128_t{}));
#else
  return (select(v < 0, u8x16{} - as<u8x16>(v), as<u8x16>(v)) + 1) >> 1;
#endif
}

// Bit i is set if byte i is negative.
WEFT_INLINE uint32_t sign_bits(i8x16 v) {
#ifdef __wasm_simd128__
  return wasm_i8x16_bitmask(as<v128_t>(v));
#else
  uint32_t bits = 0;
  for (size_t i = 0; i < sizeof v; ++i) bits |= (v[i] < 0 ? 1U : 0U) << i;
  return bits;
#endif
}

// Bit i is set if lane i of a comparison is true.
WEFT_INLINE uint32_t lane_bits(i32x4 mask) {
#ifdef __wasm_simd128__
  return wasm_i32x4_bitmask(as<v128_t>(mask));
#else
  return static_cast<uint32_t>((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
}

// Every lane must fit the narrow type.
WEFT_INLINE i16x8 narrow(i32x4 a, i32x4 b) {
#ifdef __wasm_simd128__
  return as<i16x8>(wasm_i16x8_narrow_i32x4(as<v128_t>(a), as<v128_t>(b)));
#else
  return __builtin_convertvector(__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7), i16x8);
#endif
}

WEFT_INLINE i8x16 narrow(i16x8 a, i16x8 b) {
#ifdef __wasm_simd128__
  return as<i8x16>(wasm_i8x16_narrow_i16x8(as<v128_t>(a), as<v128_t>(b)));
#else
  return __builtin_convertvector(__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                                 i8x16);
#endif
}

WEFT_INLINE i16x8 zip_low(i16x8 a, i16x8 b) { return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
WEFT_INLINE i16x8 zip_high(i16x8 a, i16x8 b) { return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15); }

// Adding this to a float of magnitude below 2^22 rounds it to nearest even, and leaves the integer in the low bits.
inline constexpr float kRoundingBias = 0x1.8p23f;

// V8 rebuilds a literal vector at each use. It cannot see through this one.
template <class T>
WEFT_INLINE Vector<T> opaque_splat(T value) {
  return load_splat(&value);
}

// `bias` is a splat of kRoundingBias.
WEFT_INLINE i32x4 round_small(f32x4 x, f32x4 bias) { return as<i32x4>(as<u32x4>(x + bias) - as<u32x4>(bias)); }

}  // namespace weft::simd
