#include "kernels/elementwise/unary.h"

#include <cmath>
#include <iterator>

#include "kernels/simd/math.h"

namespace weft::kernels {
namespace {

using namespace simd;

WEFT_INLINE f32x4 square_root(f32x4 x) { return __builtin_elementwise_sqrt(x); }

WEFT_INLINE f32x4 expm1(f32x4 x) {
  const f32x4 near_zero = x * polynomial<1.0f, 0.49999997f, 0.16666539f, 0.04166722f, 0.008367177f, 0.0013882407f>(x);
  return select(abs(x) < constant<0.35f>(), near_zero, exp_bounded(min(x, constant<89.0f>())) - constant<1.0f>());
}

WEFT_INLINE f32x4 softplus(f32x4 x) {
  const f32x4 e = exp_bounded(-abs(x));
  const f32x4 sum = e + constant<1.0f>();
  // The last term restores what was rounded away in 1 + e.
  return max(x, f32x4{}) + (log(sum) + (e - (sum - constant<1.0f>())) / sum);
}

// tanh(softplus(x)) is n / (n + 2), with n = e^x (e^x + 2).
WEFT_INLINE f32x4 mish(f32x4 x) {
  const f32x4 e = exp_bounded(min(x, constant<20.0f>()));
  const f32x4 n = e * (e + constant<2.0f>());
  return x * (n / (n + constant<2.0f>()));
}

[[gnu::noinline, clang::minsize]] f32x4 redo_large_angles(f32x4 x, f32x4 y, i32x4 large, bool cosine) {
  for (int i = 0; i < 4; ++i) {
    if (large[i] != 0) y[i] = static_cast<float>(cosine ? std::cos(double{x[i]}) : std::sin(double{x[i]}));
  }
  return y;
}

// Takes x to r = x - n pi in [-pi/2, pi/2], where n is whole for the sine and halfway between for the cosine.
void wave_loop(const float* x, float* y, size_t count, bool cosine) {
  const f32x4 phase = splat(cosine ? 0.5f : 0.0f);
  map(x, y, count, [=](f32x4 v) __attribute__((always_inline)) {
    const f32x4 magic = constant<0x1.8p23f>();
    const f32x4 shifted = madd(v, constant<0.318309886f>(), phase) + magic;
    const f32x4 n = (shifted - magic) - phase;
    // The first three parts of pi have ten bits each, so their products with n are exact up to the limit below.
    f32x4 r = madd(n, constant<-0x1.92p+1f>(), v);
    r = madd(n, constant<-0x1.fbp-11f>(), r);
    r = madd(n, constant<-0x1.51p-21f>(), r);
    r = madd(n, constant<-1.2154201e-10f>(), r);
    r = as<f32x4>(as<u32x4>(r) ^ (as<u32x4>(shifted) << 31));
    const f32x4 square = r * r;
    const f32x4 p = polynomial<-0.1666666f, 0.008333056f, -0.00019808846f, 2.6040182e-06f>(square);
    const f32x4 result = clamp(madd(r * square, p, r), constant<-1.0f>(), constant<1.0f>());
    const i32x4 large = abs(v) > constant<16384.0f>();
    return __builtin_reduce_or(large != 0) != 0 ? redo_large_angles(v, result, large, cosine) : result;
  });
}

using Loop = void(const float* x, float* y, size_t count, const Activation& parameters);

template <auto F>
void loop_of(const float* x, float* y, size_t count, const Activation&) {
  map(x, y, count, F);
}

template <auto F>
void unrolled_loop_of(const float* x, float* y, size_t count, const Activation&) {
  map_unrolled(x, y, count, F);
}

void activation_loop(const float* x, float* y, size_t count, const Activation& parameters) {
  activate(parameters, x, y, count);
}

void sin_loop(const float* x, float* y, size_t count, const Activation&) { wave_loop(x, y, count, false); }
void cos_loop(const float* x, float* y, size_t count, const Activation&) { wave_loop(x, y, count, true); }

void elu_loop(const float* x, float* y, size_t count, const Activation& parameters) {
  const f32x4 alpha = splat(parameters.alpha), beta = splat(parameters.beta);
  map(x, y, count, [=](f32x4 v) { return beta * select(v < f32x4{}, alpha * expm1(v), v); });
}

void celu_loop(const float* x, float* y, size_t count, const Activation& parameters) {
  const f32x4 alpha = splat(parameters.alpha);
  map(x, y, count, [=](f32x4 v) { return max(v, f32x4{}) + min(alpha * expm1(v / alpha), f32x4{}); });
}

// In the order of Unary::Kind.
constexpr Loop* kLoops[] = {
    activation_loop,
    unrolled_loop_of<[](f32x4 v) { return abs(v); }>,
    unrolled_loop_of<[](f32x4 v) { return -v; }>,
    loop_of<[](f32x4 v) { return __builtin_elementwise_floor(v); }>,
    loop_of<[](f32x4 v) { return __builtin_elementwise_ceil(v); }>,
    loop_of<[](f32x4 v) { return __builtin_elementwise_rint(v); }>,
    unrolled_loop_of<[](f32x4 v) { return v * v; }>,
    unrolled_loop_of<[](f32x4 v) { return v * v * v; }>,
    loop_of<square_root>,
    loop_of<[](f32x4 v) { return constant<1.0f>() / v; }>,
    loop_of<[](f32x4 v) { return constant<1.0f>() / square_root(v); }>,
    loop_of<simd::exp>,
    loop_of<simd::log>,
    loop_of<simd::erf>,
    sin_loop,
    cos_loop,
    loop_of<softplus>,
    loop_of<[](f32x4 v) { return v / (abs(v) + constant<1.0f>()); }>,
    loop_of<mish>,
    elu_loop,
    celu_loop,
};
static_assert(std::size(kLoops) == static_cast<size_t>(Unary::Kind::kCelu) + 1);

}  // namespace

void apply_unary(const Unary& function, const float* x, float* y, size_t count) {
  kLoops[static_cast<size_t>(function.kind)](x, y, count, function.activation);
}

size_t cost_of(const Unary& function) {
  const bool cheap = function.kind == Unary::Kind::kActivation
                         ? function.activation.kind <= Activation::Kind::kLeakyRelu
                         : function.kind < Unary::Kind::kExp;
  return cheap ? 1 : 5;
}

}  // namespace weft::kernels
