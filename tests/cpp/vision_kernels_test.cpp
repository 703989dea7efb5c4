#include <gtest/gtest.h>

#include <algorithm>
#include <complex>
#include <numbers>
#include <vector>

#include "core/random.h"
#include "kernels/elementwise/gates.h"
#include "kernels/image/pooling.h"
#include "kernels/image/resample.h"
#include "kernels/signal/fft.h"

namespace weft::kernels {
namespace {

template <class T>
std::vector<T> draw(size_t count) {
  static Random random(7);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random.uniform() * 100);
  return values;
}

// Windows of three taps, padded by one.
std::vector<PoolSpan> spans_of(uint32_t length, uint32_t stride) {
  std::vector<PoolSpan> spans;
  for (uint32_t centre = 0; centre < length; centre += stride) {
    const uint32_t first = std::max(centre, 1U) - 1, taps = std::min(centre + 2, length) - first;
    spans.push_back({first, taps, taps});
  }
  return spans;
}

template <class T>
void check_pool(Pool::Kind kind, uint32_t width, size_t channels, uint32_t stride) {
  constexpr uint32_t kHeight = 5;
  const auto rows = spans_of(kHeight, stride), columns = spans_of(width, stride);
  const auto x = draw<T>(channels * kHeight * width);
  std::vector<T> y(rows.size() * columns.size() * channels);
  pool({kind,
        x.data(),
        y.data(),
        1,
        channels,
        {kHeight, rows.size(), stride, 1, rows.data()},
        {width, columns.size(), stride, 1, columns.data()}});
  for (size_t i = 0; i < y.size(); ++i) {
    const PoolSpan row = rows[i / channels / columns.size()], column = columns[i / channels % columns.size()];
    double sum = 0, largest = 0;
    for (size_t r = row.first; r < row.first + row.taps; ++r) {
      for (size_t c = column.first; c < column.first + column.taps; ++c) {
        const double value = x[(r * width + c) * channels + i % channels];
        sum += value;
        largest = std::max(largest, value);
      }
    }
    ASSERT_NEAR(y[i], kind == Pool::Kind::kAverage ? sum / (row.taps * column.taps) : largest, 1e-4);
  }
}

TEST(Pool, MatchesPlainLoops) {
  for (const uint32_t width : {1U, 2U, 7U, 37U}) {
    for (const size_t channels : {1U, 2U, 3U, 4U, 19U, 67U}) {
      for (const uint32_t stride : {1U, 2U, 5U}) {
        check_pool<float>(Pool::Kind::kAverage, width, channels, stride);
        check_pool<float>(Pool::Kind::kMax, width, channels, stride);
        check_pool<uint8_t>(Pool::Kind::kMaxUint8, width, channels, stride);
      }
    }
  }
}

TEST(Resample, MatchesPlainLoops) {
  constexpr size_t kOuter = 3, kLength = 100, kOutputs = 7, kTaps = 3;
  const auto indices = draw<uint32_t>(kOutputs * kTaps);
  const auto weights = draw<float>(kOutputs * kTaps);
  for (const size_t inner : {1U, 3U, 4U, 7U, 37U}) {
    const auto x = draw<float>(kOuter * kLength * inner);
    std::vector<float> y(kOuter * kOutputs * inner);
    resample({x.data(), y.data(), kOuter, kLength, inner, kOutputs, kTaps, indices.data(), weights.data()});
    for (size_t i = 0; i < y.size(); ++i) {
      float sum = 0;
      for (size_t tap = i / inner % kOutputs * kTaps, end = tap + kTaps; tap < end; ++tap) {
        sum += weights[tap] * x[(i / inner / kOutputs * kLength + indices[tap]) * inner + i % inner];
      }
      ASSERT_FLOAT_EQ(y[i], sum);
    }
  }
}

TEST(Gates, MatchPlainLoops) {
  constexpr size_t kCount = 11;
  const auto a = draw<float>(kCount), b = draw<float>(kCount), c = draw<float>(kCount);
  std::vector<float> sums(kCount), mixed(kCount);
  multiply_add(a.data(), b.data(), c.data(), sums.data(), kCount);
  mix(a.data(), b.data(), c.data(), mixed.data(), kCount);
  for (size_t i = 0; i < kCount; ++i) {
    EXPECT_FLOAT_EQ(sums[i], a[i] * b[i] + c[i]);
    EXPECT_NEAR(mixed[i], (1 - a[i]) * b[i] + a[i] * c[i], 1e-2);
  }
}

TEST(Fft, MatchesTheDefinition) {
  for (size_t n = 1; n <= 80; ++n) {
    const Fft fft(n);
    const auto x = draw<double>(static_cast<size_t>(fft.memory_size()));
    auto memory = x;
    const double* y = fft.transform(memory.data());
    for (size_t k = 0; k < n; ++k) {
      std::complex<double> sum;
      for (size_t j = 0; j < n; ++j) {
        const double turns = static_cast<double>(j * k % n) / static_cast<double>(n);
        sum += std::complex(x[2 * j], x[2 * j + 1]) * std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      ASSERT_LT(std::abs(sum - std::complex(y[2 * k], y[2 * k + 1])), 1e-9) << "length " << n;
    }
  }
}

}  // namespace
}  // namespace weft::kernels
