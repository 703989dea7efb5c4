#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "core/convert.h"
#include "kernels/elementwise/binary.h"
#include "kernels/elementwise/cast.h"
#include "kernels/elementwise/unary.h"
#include "kernels/reduction/normalize.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/softmax.h"

namespace weft::kernels {
namespace {

constexpr size_t kLengths[] = {1, 3, 4, 17, 67, 531, 4099};

std::vector<float> noise(size_t count, float low = -4, float high = 4) {
  std::mt19937 engine(count);
  std::uniform_real_distribution<float> draw(low, high);
  std::vector<float> values(count);
  for (float& value : values) value = draw(engine);
  return values;
}

// Which element of a tensor of `shape` lies at `index` once it is broadcast.
size_t element_at(const Shape& shape, const Shape& index) {
  Dim offset = 0;
  for (size_t axis = 0; axis < shape.rank(); ++axis) offset = offset * shape[axis] + index[axis] % shape[axis];
  return static_cast<size_t>(offset);
}

TEST(Broadcast, MatchesAPlainLoopForEveryMixOfRepeatedAxes) {
  for (const Shape& shape : {Shape{3, 5, 2}, Shape{2, 131, 3}, Shape{2, 67, 37}, Shape{1, 2, 4099}}) {
    for (unsigned mix = 0; mix < 64; ++mix) {
      Shape left = shape, right = shape;
      for (size_t axis = 0; axis < 3; ++axis) {
        if ((mix >> axis & 1) != 0) left[axis] = 1;
        if ((mix >> axis & 8) != 0) right[axis] = 1;
      }
      const Shape both = broadcast_shapes(left, right);
      const std::vector<float> a = noise(left.count()), b = noise(right.count(), -3, 5);
      std::vector<float> difference(both.count()), smaller(both.count());
      std::vector<uint8_t> is_less(both.count());
      const BroadcastInput inputs[] = {
          {is_less.data(), 1, both.dims()}, {a.data(), 4, left.dims()}, {b.data(), 4, right.dims()}};
      broadcast({{inputs + 1, 2}, difference.data(), 4, both.dims(), subtract_floats});
      broadcast({{inputs + 1, 2}, is_less.data(), 1, both.dims(), less_floats});
      broadcast({inputs, smaller.data(), 4, both.dims(), select_loop(4)});
      Shape index = {0, 0, 0};
      for (size_t i = 0; i < both.count(); ++i, next_index(index, both)) {
        const float x = a[element_at(left, index)], y = b[element_at(right, index)];
        ASSERT_EQ(difference[i], x - y);
        ASSERT_EQ(smaller[i], std::min(x, y));
      }
    }
  }
}

TEST(Unary, MatchesTheLibraryWhereverAnElementLies) {
  using Fused = Activation::Kind;
  const struct {
    Unary function;
    double (*expected)(double);
  } cases[] = {
      {{Unary::Kind::kExp, {}}, [](double x) { return std::exp(x); }},
      {{Unary::Kind::kErf, {}}, [](double x) { return std::erf(x); }},
      {{Unary::Kind::kCos, {}}, [](double x) { return std::cos(x); }},
      {{Unary::Kind::kSoftplus, {}}, [](double x) { return std::log1p(std::exp(x)); }},
      {{.activation = Activation::relu()}, [](double x) { return std::max(x, 0.0); }},
      {{.activation = {Fused::kTanh}}, [](double x) { return std::tanh(x); }},
      {{.activation = {Fused::kSwish, 1}}, [](double x) { return x / (1 + std::exp(-x)); }},
      {{.activation = {Fused::kGelu}}, [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); }},
  };
  for (const auto& [function, expected] : cases) {
    for (const size_t n : kLengths) {
      const std::vector<float> x = noise(n, -9, 9);
      std::vector<float> y(n);
      apply_unary(function, x.data(), y.data(), n);
      for (size_t i = 0; i < n; ++i) {
        ASSERT_NEAR(y[i], expected(x[i]), 4e-7 * std::max(1.0, std::fabs(expected(x[i]))));
        float alone = 0;
        apply_unary(function, &x[i], &alone, 1);
        ASSERT_EQ(alone, y[i]);
      }
    }
  }
}

TEST(AlongAnAxis, MatchesPlainLoops) {
  for (const size_t length : kLengths) {
    for (const size_t inner : {1, 3, 67}) {
      const std::vector<float> x = noise(length * inner);
      std::vector<float> sums(inner), tops(inner), shares(x.size());
      std::vector<int64_t> winners(inner);
      reduce(Reduction::kSumOfSquares, x.data(), sums.data(), {1, length, inner});
      reduce(Reduction::kMax, x.data(), tops.data(), {1, length, inner});
      arg_extreme(x.data(), winners.data(), {1, length, inner}, {});
      if (inner == 1) softmax_row(x.data(), shares.data(), length);
      if (inner > 1) softmax_columns(x.data(), shares.data(), length, inner, inner, false);
      for (size_t c = 0; c < inner; ++c) {
        double squares = 0, powers = 0;
        size_t best = c;
        for (size_t i = c; i < x.size(); i += inner) {
          squares += double{x[i]} * x[i];
          powers += std::exp(double{x[i]});
          if (x[i] > x[best]) best = i;
        }
        ASSERT_NEAR(sums[c], squares, 1e-5 * squares);
        ASSERT_EQ(tops[c], x[best]);
        ASSERT_EQ(winners[c], static_cast<int64_t>(best / inner));
        for (size_t i = c; i < x.size(); i += inner) ASSERT_NEAR(shares[i] * powers / std::exp(double{x[i]}), 1, 2e-5);
      }
    }
  }
}

TEST(Normalize, KeepsTheVarianceOfLargeValues) {
  for (const size_t n : kLengths) {
    const std::vector<float> x = noise(n, 998, 1002), scale = noise(n);
    double mean = 0, variance = 0;
    for (const float value : x) mean += value / static_cast<double>(n);
    for (const float value : x) variance += (value - mean) * (value - mean) / static_cast<double>(n);
    const Moments actual = moments(x.data(), n);
    ASSERT_NEAR(actual.mean, mean, 1e-4);
    ASSERT_NEAR(actual.variance, variance, 1e-5);
    std::vector<float> y(n);
    normalize_row(x.data(), y.data(), n, 1000, 0.5f, scale.data(), scale.data());
    for (size_t i = 0; i < n; ++i) ASSERT_NEAR(y[i], (x[i] - 998) / 2 * scale[i], 1e-5);
  }
}

TEST(Cast, AgreesWithTheGeneralLoopOnRandomBits) {
  constexpr size_t kCount = 20003;
  constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBfloat16, DType::kInt8,
                              DType::kUint8,   DType::kInt16,   DType::kInt32,   DType::kInt64};
  std::mt19937 engine(kCount);  // NOLINT(bugprone-random-generator-seed)
  for (const DType from : kTypes) {
    Tensor x(from, {kCount});
    for (size_t i = 0; i < x.bytes(); ++i) x.data<uint8_t>()[i] = static_cast<uint8_t>(engine());
    for (const DType to : kTypes) {
      CastLoop* const loop = find_cast_loop(from, to);
      if (loop == nullptr) continue;
      Tensor y(to, {kCount});
      loop(x.data(), y.data(), kCount);
      const Tensor expected = convert(x, to);
      for (size_t i = 0; i < kCount; ++i) {
        const double a = y.real_at(i), b = expected.real_at(i);
        ASSERT_TRUE(std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) || (std::isnan(a) && std::isnan(b)))
            << dtype_name(from) << " " << x.real_at(i) << " to " << dtype_name(to);
      }
    }
  }
}

}  // namespace
}  // namespace weft::kernels
