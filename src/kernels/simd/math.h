#pragma once

#include <limits>

#include "kernels/simd/interleaved.h"

// Transcendental functions on four floats, or on Interleaved vectors. Each keeps NaN and is right at the infinities.
// The polynomials are minimax fits over the ranges that their comments give.
namespace weft::simd {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <float Value>
inline constexpr float kStored = Value;

// One load, where V8 would rebuild a literal vector with three instructions at every use.
template <float Value>
WEFT_INLINE f32x4 constant() {
  return load_splat(&kStored<Value>);
}

// The coefficients start with the constant term.
template <float First, float... Rest, class V>
WEFT_INLINE auto polynomial(V x) {
  if constexpr (sizeof...(Rest) == 0) {
    return constant<First>();
  } else {
    return madd(polynomial<Rest...>(x), x, constant<First>());
  }
}

// e^x = mantissa * 2^n, where the low bits of `exponent` hold n + 127.
template <class V>
struct SplitExp {
  V mantissa, exponent;
};

template <class V>
WEFT_INLINE SplitExp<V> split_exp(V x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const f32x4 magic = constant<0x1.8p23f + 127>();
  const V shifted = madd(x, constant<1.44269502f>(), magic);
  const V n = shifted - magic;
  // ln 2 comes in two parts, so that the first product is exact. Then |r| <= ln(2) / 2.
  const V r = madd(n, constant<-1.42860677e-6f>(), madd(n, constant<-0x1.62e4p-1f>(), x));
  return {polynomial<1.0f, 0.9999997f, 0.49999148f, 0.16667637f, 0.041898128f, 0.0082902955f>(r), shifted};
}

// The fast exponential, for x <= 88.3; from there to 89 it gives infinity. It gives exactly zero below -87.7, which
// spares masked softmax inputs the processor's slow subnormal path.
template <class V>
WEFT_INLINE V exp_bounded(V x) {
  const auto [mantissa, exponent] = split_exp(max(x, constant<-88.0f>()));
  return mantissa * each([](f32x4 bits) { return as<f32x4>(as<u32x4>(bits) << 23); }, exponent);
}

// For any x, with gradual underflow.
WEFT_INLINE f32x4 exp(f32x4 x) {
  const auto [mantissa, exponent] = split_exp(clamp(x, constant<-104.0f>(), constant<89.0f>()));
  // 2^n may not be a float itself, so it is applied in two halves.
  const u32x4 both = as<u32x4>(exponent) + as<u32x4>(constant<0x1.8p23f + 127>());
  const u32x4 half = both >> 1;
  return mantissa * as<f32x4>(half << 23) * as<f32x4>((both - half) << 23);
}

// numerator / (1 + e^x), which is numerator * sigmoid(-x).
template <class N, class V>
WEFT_INLINE V over_one_plus_exp(N numerator, V x) {
  return numerator / (exp_bounded(min(x, constant<89.0f>())) + constant<1.0f>());
}

// Never outside [0, 1].
template <class V>
WEFT_INLINE V sigmoid(V x) {
  return over_one_plus_exp(constant<1.0f>(), f32x4{} - x);
}

// The fit covers |x| <= 9, and is past 1 by the point where x is clamped.
WEFT_INLINE f32x4 tanh(f32x4 x) {
  x = clamp(x, constant<-11.0f>(), constant<11.0f>());
  const f32x4 square = x * x;
  const f32x4 p = polynomial<1.0f, 0.13382679f, 0.0034974474f, 2.063565e-05f, 1.338405e-08f>(square);
  const f32x4 q = polynomial<1.0f, 0.46716f, 0.025884321f, 0.00032885003f, 7.790151e-07f>(square);
  return clamp(x * p / q, constant<-1.0f>(), constant<1.0f>());
}

// The fit covers |x| <= 3.93, and is past 1 by the point where x is clamped.
WEFT_INLINE f32x4 erf(f32x4 x) {
  x = clamp(x, constant<-4.5f>(), constant<4.5f>());
  const f32x4 square = x * x;
  const f32x4 p =
      polynomial<1.1283791f, 0.19078515f, 0.05279043f, 0.003779658f, 0.00028480828f, 2.0419413e-06f>(square);
  const f32x4 q = polynomial<1.0f, 0.50241166f, 0.11425804f, 0.014997536f, 0.001165222f, 3.8003756e-05f>(square);
  return clamp(x * p / q, constant<-1.0f>(), constant<1.0f>());
}

// gelu(x) = max(x, 0) - |x| Q(|x|), where Q is the normal distribution's tail. Q^(-1/8) is close to a polynomial, so
// this needs no exponential and, unlike 1 + erf, does not cancel for negative x. The absolute error is below 2e-7.
template <class V>
WEFT_INLINE V gelu(V x) {
  // Minus infinity stays, and gives NaN as it does in the formula and in PyTorch.
  const V magnitude = max(min(x, constant<64.0f>()), f32x4{} - x);
  V p = polynomial<1.0905077f, 0.10875976f, 0.04883702f, 0.009383071f, 0.0010525453f, 0.00013263349f, 0.000102295766f,
                   -1.7478564e-05f, 3.1377092e-06f>(magnitude);
  p = p * p;
  p = p * p;
  return max(x, f32x4{}) - magnitude / (p * p);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <class V>
WEFT_INLINE V gelu_tanh(V x) {
  return over_one_plus_exp(x, x * polynomial<-1.59576912f, -0.0713548163f>(x * x));
}

WEFT_INLINE f32x4 log(f32x4 x) {
  const i32x4 subnormal = x < constant<0x1p-126f>();
  const u32x4 bits = as<u32x4>(select(subnormal, x * constant<0x1p23f>(), x));
  // x = (1 + f) * 2^e, with 1 + f in [sqrt(1/2), sqrt(2)).
  const i32x4 e = as<i32x4>(bits - as<u32x4>(constant<0.70710678f>())) >> 23;
  const f32x4 f = as<f32x4>(bits - (as<u32x4>(e) << 23)) - constant<1.0f>();
  const f32x4 n = to_float(e) - select(subnormal, constant<23.0f>(), f32x4{});
  const f32x4 p = polynomial<-0.4999999f, 0.3333395f, -0.25001752f, 0.1996204f, -0.16570586f, 0.1491846f, -0.14307064f,
                             0.08732671f>(f);
  f32x4 y = madd(n, constant<0.693147181f>(), madd(f * f, p, f));
  y = select(x < constant<kInfinity>(), y, x);
  y = select(x == f32x4{}, constant<-kInfinity>(), y);
  return as<f32x4>(as<i32x4>(y) | (x < f32x4{}));  // All ones is a NaN.
}

// y[i] = f(x[i]). The tail goes through the same instructions, so a result does not depend on its position.
template <class F>
WEFT_INLINE void map(const float* x, float* y, size_t count, F f) {
  for (; count >= 4; count -= 4, x += 4, y += 4) store(y, f(load(x)));
  if (count != 0) store_partial(y, f(load_partial(x, count)), count);
}

// The same for an `f` that is one long chain of steps. It must also take Interleaved.
template <class F>
WEFT_INLINE void map_interleaved(const float* x, float* y, size_t count, F f) {
  constexpr size_t kStep = 4 * kInterleavedCount;
  for (; count >= kStep; count -= kStep, x += kStep, y += kStep) {
    pin(x);
    pin(y);
    store(y, f(load_interleaved(x)));
  }
  map(x, y, count, f);
}

// The same for an `f` so cheap that the loop's own instructions would count.
template <class F>
WEFT_INLINE void map_unrolled(const float* x, float* y, size_t count, F f) {
  for (; count >= 16; count -= 16, x += 16, y += 16) {
    const f32x4 a = load(x), b = load(x + 4), c = load(x + 8), d = load(x + 12);
    store(y, f(a));
    store(y + 4, f(b));
    store(y + 8, f(c));
    store(y + 12, f(d));
  }
  map(x, y, count, f);
}

}  // namespace weft::simd
