#pragma once

#include <cstddef>

#include "kernels/gemm/gemm.h"
#include "kernels/quantized/packed_quants.h"

// The product of floats with weights that are quantised in blocks along k, without expanding the weights.
namespace weft::kernels {

struct BlockWeights {
  PackedQuants quants;            // Its depth is a whole number of blocks.
  size_t block_size = 0;          // A multiple of 16.
  const float* scales = nullptr;  // [panel][block][column]
  const float* zeros = nullptr;   // The same, or null for the middle of the range.
  bool whole_zeros = true;        // Every zero point is one of the quantised values.
};

struct BlockGemm {
  size_t m, k;
  const float* a;  // Dense, as is `c`.
  float* c;
  // A may be rounded to 8 bits, relative to the largest of each 32 elements. Otherwise it is rounded to 16. Either
  // way, the elements that would cost their neighbours the most precision are multiplied in float32.
  bool coarse = false;
  Epilogue epilogue = {};  // Its residual may not be `c`.
};

// Parallel.
void block_gemm(const BlockGemm& problem, const BlockWeights& weights);

}  // namespace weft::kernels
