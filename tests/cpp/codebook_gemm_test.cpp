#include "kernels/quantized/codebook_gemm.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "core/checked.h"

namespace weft::kernels {
namespace {

// Small whole numbers make every sum exact, in any order.
TEST(CodebookGemm, MatchesPlainLoopsInBothDirections) {
  std::mt19937 random(1);
  const auto integers = [&](size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random() % 15) - 7;
    return values;
  };
  for (size_t trial = 0; trial < 60; ++trial) {
    const size_t m = 1 + random() % 8, rows = 1 + random() % 110, columns = 1 + random() % 40;
    const size_t block_size = size_t{16} << random() % 3;
    const std::vector<float> codebook = integers(16), scales = integers(ceil_div(rows * columns, block_size));
    std::vector<uint8_t> codes(ceil_div<size_t>(rows * columns, 2));
    for (uint8_t& byte : codes) byte = static_cast<uint8_t>(random());
    const CodebookWeights weights = {rows, columns, codes.data(), codebook.data(), scales.data(), block_size};

    const std::vector<float> by_column = integers(m * columns), by_row = integers(m * rows);
    std::vector<float> expected_transposed(m * rows), expected(m * columns);
    for (size_t at = 0; at < rows * columns; ++at) {
      const float weight = codebook[at % 2 == 0 ? codes[at / 2] >> 4 : codes[at / 2] & 15] * scales[at / block_size];
      const size_t row = at / columns, column = at % columns;
      for (size_t i = 0; i < m; ++i) {
        expected_transposed[i * rows + row] += by_column[i * columns + column] * weight;
        expected[i * columns + column] += by_row[i * rows + row] * weight;
      }
    }
    std::vector<float> actual_transposed(m * rows, 1), actual(m * columns, 1);
    codebook_gemm_transposed(m, by_column.data(), weights, actual_transposed.data());
    codebook_gemm(m, by_row.data(), weights, actual.data());
    ASSERT_EQ(actual_transposed, expected_transposed) << trial;
    ASSERT_EQ(actual, expected) << trial;
  }
}

}  // namespace
}  // namespace weft::kernels
