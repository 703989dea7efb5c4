#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/checked.h"
#include "core/random.h"
#include "kernels/quantized/block_gemm.h"
#include "kernels/quantized/integer_gemm.h"
#include "processors.h"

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

// How far the elements of a product lie from their zero point, or from 128 for the weights.
struct Spread {
  const char* name;
  int (*element)(Random&, size_t index);
  int (*weight)(Random&, size_t index);
};

template <int kMost>
int within(Random& random, size_t) {
  return static_cast<int>(random.next() % (2 * kMost + 1)) - kMost;
}

template <int kValue>
int always(Random&, size_t) {
  return kValue;
}

int with_outliers(Random& random, size_t i) {
  return random.next() % 50 == 0 ? within<255>(random, i) : within<9>(random, i);
}
int in_bursts(Random& random, size_t i) { return i / 200 % 3 == 0 ? 63 : within<3>(random, i); }

// The sums of the byte product fit int16 for long, for a group or two, or never. Equal elements meet their bound.
constexpr Spread kSpreads[] = {
    {"noise", within<255>, within<128>},
    {"small", within<8>, within<20>},
    {"outliers", with_outliers, within<128>},
    {"bursts", in_bursts, always<40>},
    {"two groups just fit", always<30>, always<34>},
    {"two groups just overflow", always<32>, always<32>},
    {"one group just overflows", always<32>, always<64>},
    {"the most negative", always<-64>, always<-128>},
    {"the top of the window", always<127>, always<-128>},
};

void check_integer_gemm(size_t m, size_t k, size_t n, const Spread& spread, uint8_t zero, bool is_signed) {
  Random random(m + k + zero);
  const int flip = is_signed ? 128 : 0;
  std::vector<uint8_t> a(m * k);
  for (size_t i = 0; i < a.size(); ++i) {
    a[i] = static_cast<uint8_t>(std::clamp(zero + spread.element(random, i), 0, 255) ^ flip);
  }
  const std::vector<uint8_t> zeros = random_quants(random, n, 8);
  Matrix b(random, k, n, 8, 8, true);
  for (size_t i = 0; i < b.quants.size(); ++i) b.quants[i] = static_cast<uint8_t>(spread.weight(random, i));
  pack_quants(b.quants.data(), b.layout, b.packed);
  std::vector<uint32_t> starts(m);
  for (size_t i = 0; i < m; ++i) starts[i] = static_cast<uint32_t>(i * k);
  const uint32_t tap = 0;
  std::vector<int32_t> c(m * n);
  integer_gemm({a.data(), starts, {&tap, 1}, k, static_cast<uint8_t>(zero ^ flip), is_signed}, b.packed,
               {{zeros.data(), 1}, true}, {.data = c.data(), .stride = n});
  for (size_t i = 0; i < m * n; ++i) {
    int32_t sum = 0;
    for (size_t j = 0; j < k; ++j) {
      const int weight = static_cast<int8_t>(b.quants[j * n + i % n]) - static_cast<int8_t>(zeros[i % n]);
      sum += ((a[i / n * k + j] ^ flip) - zero) * weight;
    }
    ASSERT_EQ(c[i], sum) << spread.name << ", " << m << "x" << k << "x" << n << ", zero " << int{zero} << ", at " << i;
  }
}

TEST(Quantized, IntegerGemmIsExact) {
  on_each_processor([] {
    for (const auto [m, k, n] :
         {std::array<size_t, 3>{1, 1, 1}, {3, 40, 9}, {4, 8, 8}, {5, 3, 2}, {133, 27, 3}, {6, 331, 11}, {4, 33, 71}}) {
      for (const Spread& spread : kSpreads) {
        for (const uint8_t zero : {0, 7, 100, 255}) check_integer_gemm(m, k, n, spread, zero, zero % 2 == 1);
      }
    }
  });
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
