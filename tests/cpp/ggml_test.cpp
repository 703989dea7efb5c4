// GGUF's block types against a decoder of one weight at a time, which shares no table with the kernels.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/parallel.h"
#include "core/small_float.h"
#include "kernels/ggml/product.h"
#include "kernels/ggml/quantize.h"
#include "ops/linear/layers.h"
#include "passes/rewrite/rewrite.h"
#include "processors.h"
#include "support.h"

namespace weft::testing {
namespace {

struct Terms {
  double scale;
  int code;
  double minimum = 0;

  double sum() const { return scale * code + minimum; }
  // What rounding is relative to. The terms may cancel, and the kernels count codes from the middle of their range.
  double magnitude() const { return std::fabs(scale) * (std::abs(code) + 16) + std::fabs(minimum); }
};

using Block = const uint8_t*;

double half_at(Block block, size_t at) { return decode_small_float(DType::kFloat16, block[at] | block[at + 1] << 8); }
int bits_of(uint8_t byte, size_t first, size_t count) { return byte >> first & ((1 << count) - 1); }

// In a block of 32, the first 16 values have the low nibbles.
int nibble(Block codes, size_t i) { return bits_of(codes[i % 16], i / 16 * 4, 4); }
int five_bits(Block top, size_t i) { return nibble(top + 4, i) + 16 * bits_of(top[i / 8], i % 8, 1); }

// In a block of 256, 32 bytes hold one bit of every value, two bits of 128 values, or four bits of 64.
int one_bit(Block codes, size_t i) { return bits_of(codes[i % 32], i / 32, 1); }
int two_bits(Block codes, size_t i) { return bits_of(codes[i / 128 * 32 + i % 32], i / 32 % 4 * 2, 2); }
int four_bits(Block codes, size_t i) { return bits_of(codes[i / 64 * 32 + i % 32], i / 32 % 2 * 4, 4); }

Terms q2_k(Block block, size_t i) {
  const uint8_t factors = block[i / 16];
  return {half_at(block, 80) * (factors % 16), two_bits(block + 16, i), -half_at(block, 82) * bits_of(factors, 4, 4)};
}

Terms q3_k(Block block, size_t i) {
  const size_t span = i / 16;
  const int factor =
      bits_of(block[96 + span % 8], span / 8 * 4, 4) + 16 * bits_of(block[104 + span % 4], span / 4 * 2, 2);
  return {half_at(block, 108) * (factor - 32), two_bits(block + 32, i) + 4 * one_bit(block, i) - 4};
}

// Q4_K and Q5_K start alike: a scale, a minimum, and 12 bytes that hold a factor of six bits for both in each group.
Terms with_six_bit_factors(Block block, size_t i, int code) {
  const auto factor = [&, group = i / 32](size_t which) {
    const uint8_t own = block[4 + 4 * which + group % 4];
    return group < 4 ? bits_of(own, 0, 6) : bits_of(block[12 + group % 4], 4 * which, 4) + 16 * bits_of(own, 6, 2);
  };
  return {half_at(block, 0) * factor(0), code, -half_at(block, 2) * factor(1)};
}

Terms q4_k(Block block, size_t i) { return with_six_bit_factors(block, i, four_bits(block + 16, i)); }

Terms q5_k(Block block, size_t i) {
  return with_six_bit_factors(block, i, four_bits(block + 48, i) + 16 * one_bit(block + 16, i));
}

Terms q6_k(Block block, size_t i) {
  const int code = bits_of(block[i / 128 * 64 + i % 64], i / 64 % 2 * 4, 4) + 16 * two_bits(block + 128, i);
  return {half_at(block, 208) * static_cast<int8_t>(block[192 + i / 16]), code - 32};
}

Terms iq4_nl(Block block, size_t i) {
  constexpr int kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return {half_at(block, 0), kLevels[nibble(block + 2, i)]};
}

struct Layout {
  const char* name;
  uint32_t number;
  size_t weights, bytes;
  size_t first_half, halves;  // Where its float16 numbers are.
  Terms (*decode)(Block, size_t);

  const kernels::GgmlType& type() const { return *kernels::find_ggml_type(name); }
};

constexpr Layout kLayouts[] = {
    {"Q4_0", 2, 32, 18, 0, 1, [](Block b, size_t i) { return Terms{half_at(b, 0), nibble(b + 2, i) - 8}; }},
    {"Q4_1", 3, 32, 20, 0, 2, [](Block b, size_t i) { return Terms{half_at(b, 0), nibble(b + 4, i), half_at(b, 2)}; }},
    {"Q5_0", 6, 32, 22, 0, 1, [](Block b, size_t i) { return Terms{half_at(b, 0), five_bits(b + 2, i) - 16}; }},
    {"Q5_1", 7, 32, 24, 0, 2,
     [](Block b, size_t i) { return Terms{half_at(b, 0), five_bits(b + 4, i), half_at(b, 2)}; }},
    {"Q8_0", 8, 32, 34, 0, 1, [](Block b, size_t i) { return Terms{half_at(b, 0), static_cast<int8_t>(b[2 + i])}; }},
    {"Q2_K", 10, 256, 84, 80, 2, q2_k},
    {"Q3_K", 11, 256, 110, 108, 1, q3_k},
    {"Q4_K", 12, 256, 144, 0, 2, q4_k},
    {"Q5_K", 13, 256, 176, 0, 2, q5_k},
    {"Q6_K", 14, 256, 210, 208, 1, q6_k},
    {"IQ4_NL", 20, 32, 18, 0, 1, iq4_nl},
};

void set_half(uint8_t* block, size_t at, uint16_t bits) { std::memcpy(block + at, &bits, sizeof bits); }

// Half of the blocks have only extreme codes. Scales have both signs, and some are zero, subnormal or the largest.
Tensor draw_blocks(Dice& dice, const Layout& layout, size_t rows, size_t blocks) {
  Tensor stored(DType::kUint8, {static_cast<Dim>(rows), static_cast<Dim>(blocks * layout.bytes)});
  for (size_t start = 0; start < stored.count(); start += layout.bytes) {
    uint8_t* block = stored.data<uint8_t>() + start;
    std::generate_n(block, layout.bytes, [&] { return static_cast<uint8_t>(dice.next()); });
    if (dice.one_in(2)) std::fill_n(block, layout.bytes, dice.pick<uint8_t>({0x00, 0xff, 0x80, 0x7f}));
    for (size_t i = 0; i < layout.halves; ++i) {
      const int64_t magnitude = dice.one_in(8) ? dice.pick({0, 1, 0x03ff, 0x7bff}) : dice.between(0x2c00, 0x3c00);
      set_half(block, layout.first_half + 2 * i, static_cast<uint16_t>(magnitude | dice.pick({0, 0x8000})));
    }
  }
  return stored;
}

std::vector<Terms> decode_all(const Layout& layout, const Tensor& stored) {
  std::vector<Terms> weights;
  for (size_t start = 0; start < stored.count(); start += layout.bytes) {
    for (size_t i = 0; i < layout.weights; ++i) weights.push_back(layout.decode(stored.data<uint8_t>() + start, i));
  }
  return weights;
}

struct Matrix {
  Matrix(Dice& dice, const Layout& layout, size_t columns, size_t blocks)
      : n(columns),
        k(blocks * layout.weights),
        stored(draw_blocks(dice, layout, columns, blocks)),
        weights(decode_all(layout, stored)),
        packed(stored, layout.type()) {}

  Tensor times(const float* a, size_t m, const float* bias = nullptr) const {
    Tensor c(DType::kFloat32, {static_cast<Dim>(m), static_cast<Dim>(n)});
    std::ranges::fill(c.span<float>(), NAN);
    kernels::ggml_product(m, a, packed.matrix(), bias, c.data<float>());
    return c;
  }

  size_t n, k;
  Tensor stored;
  std::vector<Terms> weights;
  GgmlWeights packed;
};

// Every 16 values are zeros, or else have one or more of 1 and -1 among others that are zero. Rounding them to 8 or to
// 16 bits loses nothing, and rows of one sign make the largest integer sums.
std::vector<float> lossless_rows(Dice& dice, size_t m, size_t k) {
  std::vector<float> a;
  for (size_t row = 0; row < m; ++row) {
    const size_t kind = dice.below(5);
    const size_t hot = dice.below(k);
    for (size_t i = 0; i < k; ++i) {
      const float choices[] = {1, -1, i == hot ? 1.0F : 0.0F, dice.pick({-1.0F, 1.0F}), dice.pick({-1.0F, 0.0F, 1.0F})};
      a.push_back(choices[kind]);
    }
  }
  return a;
}

// Noise of some size, which may have a silent stretch and one huge value.
std::vector<float> noisy_rows(Dice& dice, size_t m, size_t k) {
  std::vector<float> a(m * k);
  for (float* row = a.data(); row != a.data() + a.size(); row += k) {
    const double size = dice.pick({1.0, 1.0, 1.0, 0.0, 1e-20, 1e20});
    std::generate_n(row, k, [&] { return static_cast<float>(size * (2 * dice.uniform() - 1)); });
    if (dice.one_in(3)) std::fill_n(row + dice.below(k / 2), k / 2, 0);
    if (dice.one_in(3)) row[dice.below(k)] = static_cast<float>(size * dice.pick({1e6, -1e6}));
  }
  return a;
}

// Each value of `a` may be off by `rounding` times the largest of the 32 that it lies among, and by no other's fault.
void check_product(const Matrix& matrix, const std::vector<float>& a, const float* bias, double rounding) {
  const size_t m = a.size() / matrix.k;
  SCOPED_TRACE(format("{} by {} by {}", m, matrix.k, matrix.n));
  std::vector<double> slack(a.size() / 32);
  for (size_t i = 0; i < a.size(); ++i) slack[i / 32] = std::max(slack[i / 32], rounding * std::fabs(a[i]));
  const Tensor c = matrix.times(a.data(), m, bias);
  for (size_t at = 0; at < c.count(); ++at) {
    const size_t row = at / matrix.n, column = at % matrix.n;
    const float* x = &a[row * matrix.k];
    const double* x_slack = &slack[row * matrix.k / 32];
    const Terms* w = &matrix.weights[column * matrix.k];
    double sum = bias != nullptr ? bias[column] : 0, magnitude = std::fabs(sum), bound = 0;
    for (size_t i = 0; i < matrix.k; ++i) {
      sum += x[i] * w[i].sum();
      magnitude += (std::fabs(x[i]) + x_slack[i / 32]) * w[i].magnitude();
      bound += x[i] == 0 ? 0 : x_slack[i / 32] * std::fabs(w[i].sum());
    }
    ASSERT_NEAR(c.data<float>()[at], sum, bound + 2e-6 * magnitude) << "row " << row << ", column " << column;
  }
}

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

class Ggml : public ::testing::TestWithParam<Layout> {
 protected:
  const Layout& layout_ = GetParam();
  Dice dice_{layout_.number};
};

INSTANTIATE_TEST_SUITE_P(Types, Ggml, ::testing::ValuesIn(kLayouts), ::testing::PrintToStringParamName());

TEST(GgmlTypes, EachHaveTheirLayout) {
  ASSERT_EQ(std::size(kernels::kGgmlTypes), std::size(kLayouts));
  for (const Layout& layout : kLayouts) {
    ASSERT_NE(kernels::find_ggml_type(layout.name), nullptr) << layout.name;
    EXPECT_EQ(layout.type().number, layout.number) << layout.name;
    EXPECT_EQ(layout.type().block_size(), layout.weights) << layout.name;
    EXPECT_EQ(layout.type().block_bytes, layout.bytes) << layout.name;
  }
}

TEST_P(Ggml, UnpacksTheBytesThatWerePacked) {
  const Matrix matrix(dice_, layout_, 13, 3);
  EXPECT_TRUE(matrix.packed.unpack(kLayerWeights).identical(matrix.stored));
}

TEST_P(Ggml, EmbedsTheDecodedRows) {
  const Matrix matrix(dice_, layout_, 11, 2);
  const std::vector<int64_t> ids = {10, 0, 3, 3, 7, 8, 4};
  const Tensor rows = evaluate(kEmbeddingOp, {Tensor::from_ints(ids), matrix.stored},
                               Attributes().set_string("ggml_type", layout_.name));
  ASSERT_EQ(rows.count(), ids.size() * matrix.k);
  for (size_t i = 0; i < rows.count(); ++i) {
    const Terms& weight = matrix.weights[static_cast<size_t>(ids[i / matrix.k]) * matrix.k + i % matrix.k];
    ASSERT_NEAR(rows.data<float>()[i], weight.sum(), 2e-7 * weight.magnitude()) << i;
  }
}

TEST_P(Ggml, ProductMatchesPlainLoops) {
  constexpr struct {
    size_t m, n, blocks;
  } kSizes[] = {{1, 1, 1}, {1, 35, 3}, {2, 9, 1}, {3, 7, 2}, {4, 16, 1}, {5, 17, 3}, {11, 19, 1}};
  on_each_processor([&] {
    for (const auto [m, n, blocks] : kSizes) {
      const Matrix matrix(dice_, layout_, n, blocks);
      const Tensor bias = dice_.floats({static_cast<Dim>(n)});
      check_product(matrix, lossless_rows(dice_, m, matrix.k), bias.data<float>(), 0);
      check_product(matrix, noisy_rows(dice_, m, matrix.k), nullptr, 0.501 / 127);
    }
  });
}

TEST_P(Ggml, RowDoesNotDependOnOtherRowsOrOnThreads) {
  // More than one block of rows.
  constexpr size_t kRows = 133;
  const Matrix matrix(dice_, layout_, 19, layout_.weights == 32 ? 3 : 1);
  const Tensor bias = dice_.floats({19});
  const std::vector<float> a = noisy_rows(dice_, kRows, matrix.k);
  std::vector<float> alone;
  for (size_t row = 0; row < kRows; ++row) {
    const Tensor c = matrix.times(&a[row * matrix.k], 1, bias.data<float>());
    alone.insert(alone.end(), c.span<float>().begin(), c.span<float>().end());
  }
  start_threads(3);
  const ThreadLimit limit(3);
  on_each_processor([&] {
    for (const size_t m : std::initializer_list<size_t>{2, 3, 4, 5, 7, kRows}) {
      const Tensor together = matrix.times(a.data(), m, bias.data<float>());
      EXPECT_EQ(std::memcmp(together.data(), alone.data(), together.bytes()), 0) << m << " rows";
    }
  });
}

TEST_P(Ggml, ValueThatIsNotFiniteSpoilsOnlyItsRow) {
  const Matrix matrix(dice_, layout_, 9, 2);
  on_each_processor([&] {
    for (const size_t m : {2, 5}) {
      for (const float bad : {NAN, INFINITY, -INFINITY}) {
        std::vector<float> a = lossless_rows(dice_, m, matrix.k);
        a[matrix.k + dice_.below(matrix.k)] = bad;
        const Tensor c = matrix.times(a.data(), m);
        for (size_t i = 0; i < c.count(); ++i) ASSERT_EQ(std::isfinite(c.data<float>()[i]), i / matrix.n != 1) << i;
      }
    }
  });
}

TEST_P(Ggml, RefusesAScaleThatIsNotFinite) {
  for (size_t i = 0; i < layout_.halves; ++i) {
    for (const uint16_t bad : std::initializer_list<uint16_t>{0x7c00, 0xfc00, 0x7e01}) {
      Tensor stored = draw_blocks(dice_, layout_, 3, 2);
      set_half(stored.data<uint8_t>() + 5 * layout_.bytes, layout_.first_half + 2 * i, bad);
      EXPECT_EQ(failure_of([&] { const GgmlWeights packed(stored, layout_.type()); }), ErrorCode::kOperatorFailed);
    }
  }
}

// Noise, but for a block of zeros and two with an outlier.
Tensor blocks_to_round() {
  Tensor x = Dice(1).floats({40, 32});
  std::fill_n(x.data<float>(), 32, 0);
  x.data<float>()[40] = 1000;
  x.data<float>()[70] = -1000;
  return x;
}

std::vector<Terms> rounded_as(std::string_view name, const Tensor& x) {
  const Layout& layout = *std::ranges::find(kLayouts, name, &Layout::name);
  Tensor stored(DType::kUint8, {x.shape()[0], static_cast<Dim>(layout.bytes)});
  EXPECT_TRUE(quantize_rows(x, layout.type(), stored.data<uint8_t>()));
  return decode_all(layout, stored);
}

TEST(GgmlQuantize, RoundsToEightBitsWithinHalfAStep) {
  const Tensor x = blocks_to_round();
  const std::vector<Terms> weights = rounded_as("Q8_0", x);
  for (size_t i = 0; i < x.count(); ++i) {
    const auto [least, most] = std::ranges::minmax(x.span<float>().subspan(i / 32 * 32, 32));
    ASSERT_NEAR(weights[i].sum(), x.data<float>()[i], 0.51 / 127 * std::max(-least, most)) << "element " << i;
  }
}

// That puts a block's extreme at -8, and rounds to nearest.
TEST(GgmlQuantize, RoundsToFourBitsWithNoMoreErrorThanGgmlsOwnRule) {
  const Tensor x = blocks_to_round();
  const std::vector<Terms> weights = rounded_as("Q4_0", x);
  double all_ours = 0, all_plain = 0;
  for (size_t first = 0; first < x.count(); first += 32) {
    const std::span block = x.span<float>().subspan(first, 32);
    const double scale = std::ranges::max(block, {}, [](float value) { return std::abs(value); }) / -8.0;
    double ours = 0, plain = 0;
    for (size_t i = 0; i < block.size(); ++i) {
      ours += std::pow(weights[first + i].sum() - block[i], 2);
      plain += scale == 0 ? 0 : std::pow(std::clamp(std::round(block[i] / scale), -8.0, 7.0) * scale - block[i], 2);
    }
    // The scale is stored as float16.
    EXPECT_LE(ours, 1.01 * plain) << "from element " << first;
    all_ours += ours;
    all_plain += plain;
  }
  EXPECT_LT(all_ours, all_plain);
}

TEST(GgmlQuantize, SaysWhenAValueDoesNotFit) {
  for (const char* name : {"Q8_0", "Q4_0"}) {
    for (const float value : {1e5F, 1e8F, -1e8F, INFINITY, NAN}) {
      Tensor x = Tensor::zeros(DType::kFloat32, {2, 32});
      x.data<float>()[37] = value;
      uint8_t blocks[2 * 34];
      EXPECT_EQ(quantize_rows(x, *kernels::find_ggml_type(name), blocks), value == 1e5F) << name << ", " << value;
    }
  }
}

}  // namespace
}  // namespace weft::testing
