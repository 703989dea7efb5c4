#pragma once

#include <cstddef>
#include <cstdint>

// Products of floats with weights that are 4-bit indices into a table of values. The weights are decoded a few rows at
// a time, so they are never held as floats.
namespace weft::kernels {

// A row-major matrix W. Its element i is codebook[code i] * scales[i / block_size], so a block may span rows.
struct CodebookWeights {
  size_t rows, columns;
  const uint8_t* codes;   // Two in each byte, the first in its high half.
  const float* codebook;  // 16 values.
  const float* scales;
  size_t block_size;  // A power of two, 4 or more.
};

// C = A * W^T, where A has `m` rows. Both are dense. Parallel.
void codebook_gemm_transposed(size_t m, const float* a, const CodebookWeights& weights, float* c);
// C = A * W
void codebook_gemm(size_t m, const float* a, const CodebookWeights& weights, float* c);

}  // namespace weft::kernels
