#include "kernels/quantized/codebook_gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// The rows of W that are decoded together. Each count is a multiple of 4, so that a vector of weights starts on a byte
// and lies in one block.
constexpr size_t kDotRows = 4;
constexpr size_t kPackedRows = 48;
// With up to this many rows of A, packing W for the GEMM costs more than it saves.
constexpr size_t kFewRows = 4;

class Decoder {
 public:
  explicit Decoder(const CodebookWeights& weights)
      : weights_(weights), block_shift_(std::countr_zero(weights.block_size)) {
    for (size_t byte = 0; byte < 256; ++byte) {
      const float pair[] = {weights.codebook[byte >> 4], weights.codebook[byte & 15]};
      std::memcpy(&pairs_[byte], pair, sizeof pair);
    }
  }

  [[gnu::noinline]] void decode(size_t first_row, size_t rows, float* values) const {
    // W may have more elements than size_t counts, though its bytes and its blocks fit.
    const uint64_t first = uint64_t{first_row} * weights_.columns;
    const uint8_t* codes = weights_.codes + static_cast<size_t>(first / 2);
    const float* scale = weights_.scales + static_cast<size_t>(first >> block_shift_);
    size_t in_block = weights_.block_size - static_cast<size_t>(first & (weights_.block_size - 1));
    for (size_t left = rows * weights_.columns; left > 0; ++scale, in_block = weights_.block_size) {
      const size_t count = std::min(left, in_block);
      const f32x4 factor = splat(*scale);
      const float* const end = values + count / 4 * 4;
#pragma clang loop unroll_count(4)
      for (; values != end; values += 4, codes += 2) {
        store(values, as<f32x4>(i64x2{pairs_[codes[0]], pairs_[codes[1]]}) * factor);
      }
      if (const size_t tail = count % 4; tail != 0) {
        store_partial(values, as<f32x4>(i64x2{pairs_[codes[0]], tail == 3 ? pairs_[codes[1]] : 0}) * factor, tail);
      }
      left -= count;
    }
  }

 private:
  CodebookWeights weights_;
  int block_shift_;
  int64_t pairs_[256];  // The two floats that each byte stands for.
};

Scratch rows_of(const CodebookWeights& weights, size_t rows) {
  return Scratch::of<float>(checked_mul(static_cast<int64_t>(rows), round_up<int64_t>(weights.columns, 4)));
}

void multiply_few_rows(size_t m, const float* a, const CodebookWeights& weights, float* c) {
  const size_t n = weights.rows, k = weights.columns;
  const Decoder decoder(weights);
  const Scratch decoded = rows_of(weights, kDotRows);
  parallel_for(ceil_div(n, kDotRows), kDotRows * k, [&](size_t begin, size_t end, size_t thread) {
    auto* values = decoded.get<float>(thread);
    for (size_t first = begin * kDotRows; first < end * kDotRows; first += kDotRows) {
      const size_t rows = std::min(kDotRows, n - first);
      decoder.decode(first, rows, values);
      for (size_t i = 0; i < m; ++i) dot_rows(values, k, rows, k, a + i * k, c + i * n + first);
    }
  });
}

}  // namespace

void codebook_gemm_transposed(size_t m, const float* a, const CodebookWeights& weights, float* c) {
  if (m <= kFewRows) return multiply_few_rows(m, a, weights, c);
  const size_t n = weights.rows, k = weights.columns;
  const Decoder decoder(weights);
  const size_t most_rows = std::min(kPackedRows, round_up<size_t>(n, 4));
  const Scratch decoded = rows_of(weights, most_rows), packed = rows_of(weights, most_rows);
  parallel_tasks(ceil_div(n, kPackedRows), [&](size_t task, size_t thread) {
    const size_t first = task * kPackedRows, rows = std::min(kPackedRows, n - first);
    decoder.decode(first, rows, decoded.get<float>(thread));
    pack_b(decoded.get<float>(thread), 1, k, k, rows, packed.get<float>(thread));
    gemm({m, rows, k, a, k, packed.get<float>(thread), c + first, n});
  });
}

// Here the rows of W are the terms of each sum, so the strips take turns and each product is parallel.
void codebook_gemm(size_t m, const float* a, const CodebookWeights& weights, float* c) {
  const size_t k = weights.rows, n = weights.columns;
  const Decoder decoder(weights);
  const Scratch decoded = rows_of(weights, std::min(kPackedRows, k)),
                packed = rows_of(weights, std::min(kPackedRows, k));
  std::memset(c, 0, m * n * sizeof(float));
  for (size_t first = 0; first < k; first += kPackedRows) {
    const size_t rows = std::min(kPackedRows, k - first);
    decoder.decode(first, rows, decoded.get<float>(0));
    pack_b(decoded.get<float>(0), n, 1, rows, n, packed.get<float>(0));
    gemm({m, n, rows, a + first, k, packed.get<float>(0), c, n, {.residual = c, .activation = {}}});
  }
}

}  // namespace weft::kernels
