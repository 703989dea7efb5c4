#pragma once

#include <cstddef>

// The innermost part of gemm.cpp.
namespace weft::kernels {

// Columns in a panel of packed B. The last panel may be narrower, but is padded to a multiple of four.
inline constexpr size_t kPanelWidth = 12;
// Blocks of rows are multiples of this, so that only the last has a partial tile.
inline constexpr size_t kRowMultiple = 6;

// Some rows of A times one panel of B, over part of K.
struct Strip {
  size_t rows, columns;
  const float* a;
  const size_t* a_offsets;  // Of each row.
  const size_t* pieces;     // Within a row.
  size_t piece_count, piece_length;
  const float* b;
  float* c;
  const size_t* c_offsets;
  bool accumulate;        // The sums start from what is in C.
  const float* bias;      // Or else from this.
  const float* residual;  // Added at the end; or null.
  bool clamp;
  float low, high;
};

void multiply_strip(const Strip& strip);

}  // namespace weft::kernels
