// The product by weights that stay as a checkpoint has them, against plain loops.
#include "kernels/gemm/linear.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "core/parallel.h"
#include "core/small_float.h"
#include "processors.h"
#include "support.h"

namespace weft::testing {
namespace {

Tensor linear(const Tensor& a, const Tensor& weights, const float* bias) {
  Tensor c(DType::kFloat32, {a.shape()[0], weights.shape()[0]});
  std::ranges::fill(c.span<float>(), 12345);
  kernels::linear(
      {a.size(0), weights.size(0), a.size(1), a.data<float>(), weights.data(), weights.dtype(), bias, c.data<float>()});
  return c;
}

void check_linear(Dice& dice, DType dtype, Dim m, Dim n, Dim k) {
  SCOPED_TRACE(format("{}, {} by {} by {}", dtype, m, k, n));
  Tensor a = dice.floats({m, k});
  if (dice.one_in(2)) std::fill_n(a.data<float>(), k, 0);
  if (dice.one_in(2)) a.data<float>()[dice.below(a.count())] = 1e6;
  const Tensor weights = convert(dice.floats({n, k}), dtype), wide = convert(weights, DType::kFloat64);
  const Tensor biases = dice.floats({n});
  const float* bias = dice.one_in(2) ? biases.data<float>() : nullptr;
  const auto on_threads = [&](size_t count) {
    const ThreadLimit limit(count);
    return linear(a, weights, bias);
  };
  const Tensor c = on_threads(1);
  ASSERT_TRUE(c.identical(on_threads(3)));
  for (size_t at = 0; at < c.count(); ++at) {
    const size_t row = at / c.size(1), column = at % c.size(1), depth = a.size(1);
    const float* x = a.data<float>() + row * depth;
    const double* w = wide.data<double>() + column * depth;
    double sum = bias != nullptr ? bias[column] : 0, magnitude = std::fabs(sum);
    for (size_t i = 0; i < depth; ++i) {
      sum += x[i] * w[i];
      magnitude += std::fabs(x[i] * w[i]);
    }
    ASSERT_NEAR(c.data<float>()[at], sum, 4e-6 * magnitude) << "row " << row << ", column " << column;
  }
}

TEST(Linear, MatchesPlainLoops) {
  Dice dice(1);
  start_threads(3);
  on_each_processor([&] {
    for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32}) {
      for (const Dim m : {1, 2, 3, 4, 9}) {
        for (const Dim k : {1, 31, 32, 77}) check_linear(dice, dtype, m, dice.pick({1, 7, 47, 48, 49, 101}), k);
      }
      check_linear(dice, dtype, 1, 149, 601);
      check_linear(dice, dtype, 5, 149, 301);
    }
  });
}

// Row `i` of the matrix has the number whose bits are `i`, in one of its columns. The others are zero.
void check_every_number(DType dtype, Dim m, Dim k) {
  SCOPED_TRACE(format("{}, {} rows of {}", dtype, m, k));
  constexpr uint32_t kCount = 1 << 16;
  Tensor weights = Tensor::zeros(dtype, {kCount, k});
  const size_t depth = weights.size(1);
  auto* bits = reinterpret_cast<uint16_t*>(weights.data());
  for (uint32_t i = 0; i < kCount; ++i) bits[i * depth + i % depth] = static_cast<uint16_t>(i);
  Tensor ones(DType::kFloat32, {m, k});
  std::ranges::fill(ones.span<float>(), 1);
  const Tensor c = linear(ones, weights, nullptr);
  for (uint32_t i = 0; i < kCount; ++i) {
    const float actual = c.data<float>()[i], expected = decode_small_float(dtype, i);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected) << "bits " << i << " give " << actual;
  }
}

TEST(Linear, WidensEveryNumberOf16BitsExactly) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    // Whole vectors, the values after them, and packed weights.
    check_every_number(dtype, 1, 32);
    check_every_number(dtype, 1, 1);
    check_every_number(dtype, 4, 1);
  }
}

}  // namespace
}  // namespace weft::testing
