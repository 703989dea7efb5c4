#include "kernels/elementwise/activation.h"

#include "kernels/simd/math.h"

namespace weft::kernels {
namespace {

using namespace simd;

using Loop = void(const float* x, float* y, size_t count, float alpha, float beta);

void copy_loop(const float* x, float* y, size_t count, float, float) {
  // memcpy would call out of the module, which costs more than copying a short row.
  if (x != y) map_unrolled(x, y, count, [](f32x4 v) { return v; });
}

void clamp_loop(const float* x, float* y, size_t count, float alpha, float beta) {
  const f32x4 low = splat(alpha), high = splat(beta);
  map_unrolled(x, y, count, [=](f32x4 v) { return clamp(v, low, high); });
}

void leaky_relu_loop(const float* x, float* y, size_t count, float alpha, float) {
  const f32x4 slope = splat(alpha);
  map_unrolled(x, y, count, [=](f32x4 v) { return madd(min(v, f32x4{}), slope, max(v, f32x4{})); });
}

void sigmoid_loop(const float* x, float* y, size_t count, float, float) {
  map_interleaved(x, y, count, [](auto v) { return sigmoid(v); });
}

void tanh_loop(const float* x, float* y, size_t count, float, float) {
  map(x, y, count, [](f32x4 v) { return tanh(v); });
}

void hard_sigmoid_loop(const float* x, float* y, size_t count, float alpha, float beta) {
  const f32x4 slope = splat(alpha), offset = splat(beta), one = constant<1.0f>();
  map_unrolled(x, y, count, [=](f32x4 v) { return clamp(madd(v, slope, offset), f32x4{}, one); });
}

void hard_swish_loop(const float* x, float* y, size_t count, float alpha, float beta) {
  const f32x4 slope = splat(alpha), offset = splat(beta), one = constant<1.0f>();
  map_unrolled(x, y, count, [=](f32x4 v) { return v * clamp(madd(v, slope, offset), f32x4{}, one); });
}

void swish_loop(const float* x, float* y, size_t count, float alpha, float) {
  const f32x4 factor = splat(-alpha);
  map_interleaved(x, y, count, [=](auto v) { return over_one_plus_exp(v, v * factor); });
}

void gelu_loop(const float* x, float* y, size_t count, float, float) {
  map_interleaved(x, y, count, [](auto v) { return gelu(v); });
}

void gelu_tanh_loop(const float* x, float* y, size_t count, float, float) {
  map_interleaved(x, y, count, [](auto v) { return gelu_tanh(v); });
}

// In the order of Activation::Kind.
constexpr Loop* kLoops[] = {copy_loop,         clamp_loop,      leaky_relu_loop, sigmoid_loop, tanh_loop,
                            hard_sigmoid_loop, hard_swish_loop, swish_loop,      gelu_loop,    gelu_tanh_loop};

}  // namespace

void activate(const Activation& activation, const float* x, float* y, size_t count) {
  kLoops[static_cast<size_t>(activation.kind)](x, y, count, activation.alpha, activation.beta);
}

}  // namespace weft::kernels
