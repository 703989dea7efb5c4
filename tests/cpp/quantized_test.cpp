#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/checked.h"
#include "core/random.h"
#include "kernels/quantized/block_gemm.h"
#include "kernels/quantized/integer_gemm.h"

namespace weft::kernels {
namespace {

std::vector<uint8_t> random_quants(Random& random, size_t count, size_t bits) {
  std::vector<uint8_t> quants(count);
  for (uint8_t& quant : quants) quant = static_cast<uint8_t>(random.next() % (1U << bits));
  return quants;
}

std::vector<float> random_reals(Random& random, size_t count) {
  std::vector<float> reals(count);
  for (float& real : reals) real = static_cast<float>(2 * random.uniform() - 1);
  return reals;
}

// A random row-major matrix, and its packed form.
struct Matrix {
  Matrix(Random& random, size_t k, size_t n, size_t bits, size_t row_multiple, bool is_signed = false)
      : quants(random_quants(random, k * n, bits)),
        layout{k, n, 1, is_signed},
        packed{nullptr, bits, round_up(k, row_multiple), n},
        words(panel_count(n) * kPanelColumns * packed.column_words()) {
    packed.words = words.data();
    pack_quants(quants.data(), layout, packed);
  }

  std::vector<uint8_t> quants;
  QuantLayout layout;
  PackedQuants packed;
  std::vector<uint32_t> words;
};

TEST(Quantized, PackingIsReversible) {
  Random random(1);
  for (const size_t bits : {2, 4, 8}) {
    const Matrix b(random, 37, 19, bits, 16, bits == 8);
    std::vector<uint8_t> restored(b.quants.size());
    unpack_quants(b.packed, b.layout, restored.data());
    EXPECT_EQ(restored, b.quants);
  }
}

TEST(Quantized, QuantizeAndDequantizeMatchPlainLoops) {
  Random random(2);
  const float scale = 0.004F;
  const float zero = 3;
  for (const size_t count : {1, 16, 45}) {
    const std::vector<float> x = random_reals(random, count);
    std::vector<uint8_t> quants(count);
    std::vector<float> y(count);
    quantize(x.data(), quants.data(), count, {&scale, &zero}, {-128, 127});
    dequantize(quants.data(), true, y.data(), count, {&scale, &zero});
    for (size_t i = 0; i < count; ++i) {
      EXPECT_EQ(y[i], (std::clamp(std::nearbyint(x[i] / scale) + zero, -128.0F, 127.0F) - zero) * scale);
    }
  }
}

TEST(Quantized, IntegerGemmIsExact) {
  Random random(3);
  for (const auto [m, k, n] : {std::array<size_t, 3>{1, 1, 1}, {3, 40, 9}, {4, 8, 8}, {133, 67, 71}}) {
    const std::vector<uint8_t> a = random_quants(random, m * k, 8);
    const std::vector<uint8_t> zeros = random_quants(random, n, 8);
    const Matrix b(random, k, n, 8, 8, true);
    std::vector<int32_t> c(m * n);
    const auto read_row = [&](size_t row, int16_t* target) { center(&a[row * k], false, 7, target, k); };
    integer_gemm(m, k, read_row, b.packed, {{zeros.data(), 1}, true}, {.data = c.data(), .stride = n});
    for (size_t i = 0; i < m * n; ++i) {
      int32_t sum = 0;
      for (size_t j = 0; j < k; ++j) {
        sum +=
            (a[i / n * k + j] - 7) * (static_cast<int8_t>(b.quants[j * n + i % n]) - static_cast<int8_t>(zeros[i % n]));
      }
      ASSERT_EQ(c[i], sum) << m << "x" << k << "x" << n << " at " << i;
    }
  }
}

TEST(Quantized, DepthwiseIsExact) {
  Random random(4);
  constexpr size_t kChannels = 11;
  constexpr size_t kPixels = 35;
  for (size_t count = 1; count <= 5; ++count) {
    const Matrix w(random, count, kChannels, 8, 8);
    std::vector<int16_t> image((kPixels + count - 1) * kChannels + kOverrun);
    for (int16_t& value : image) value = static_cast<int16_t>(static_cast<int>(random.next() % 511) - 255);
    std::vector<uint32_t> offsets(kPixels);
    for (size_t i = 0; i < kPixels; ++i) offsets[i] = static_cast<uint32_t>(i * kChannels);
    const uint8_t zero = 100;
    std::vector<int32_t> y(kPixels * kChannels);
    integer_depthwise({image.data(), offsets, {offsets.data(), count}}, w.packed, {{&zero, 0}, false},
                      {.data = y.data(), .stride = kChannels});
    for (size_t i = 0; i < y.size(); ++i) {
      int32_t sum = 0;
      for (size_t tap = 0; tap < count; ++tap) {
        sum += image[i + tap * kChannels] * (w.quants[tap * kChannels + i % kChannels] - zero);
      }
      ASSERT_EQ(y[i], sum) << count << " taps, at " << i;
    }
  }
}

void check_block_gemm(size_t m, size_t bits, size_t block, bool coarse) {
  constexpr size_t kDepth = 101;
  constexpr size_t kColumns = 67;
  Random random(m + bits + block);
  const size_t blocks = ceil_div(kDepth, block);
  const Matrix b(random, kDepth, kColumns, bits, block);
  const std::vector<float> scales = random_reals(random, kColumns * blocks);
  std::vector<float> panels(round_up(kColumns, kPanelColumns) * blocks);
  interleave_columns(scales.data(), kColumns, blocks, panels.data());
  std::vector<float> a = random_reals(random, m * kDepth);
  a.back() = coarse ? 1 : 50;
  std::vector<float> c(m * kColumns);
  block_gemm({m, kDepth, a.data(), c.data(), coarse}, {b.packed, block, panels.data()});
  const int middle = 1 << (bits - 1);
  for (size_t i = 0; i < c.size(); ++i) {
    double sum = 0;
    for (size_t k = 0; k < kDepth; ++k) {
      const int quant = b.quants[k * kColumns + i % kColumns] - middle;
      sum += double{a[i / kColumns * kDepth + k]} * quant * scales[i % kColumns * blocks + k / block];
    }
    ASSERT_NEAR(c[i], sum, middle * (coarse ? 0.05 : 2e-4)) << m << " rows, " << bits << " bits, at " << i;
  }
}

TEST(Quantized, BlockGemmMatchesPlainLoops) {
  for (const size_t m : {1, 3, 6}) {
    for (const size_t bits : {2, 4, 8}) {
      for (const size_t block : {16, 64}) {
        check_block_gemm(m, bits, block, false);
        check_block_gemm(m, bits, block, true);
      }
    }
  }
}

}  // namespace
}  // namespace weft::kernels
