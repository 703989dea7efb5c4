#pragma once

#include <cstddef>

#include "kernels/simd/simd.h"

// The innermost part of gemm.cpp.
namespace weft::kernels {

// A fused multiply-add needs nine sums under way, and a 3x12 tile has them. Without it, a tile needs a register more
// and twice the instructions, so 2x16 with its fewer splats is faster.
inline constexpr size_t kPanelWidth = simd::kRelaxed ? 12 : 16;
inline constexpr size_t kPanelVectors = kPanelWidth / 4;
inline constexpr size_t kTileRows = 9 / kPanelVectors;

// Where a panel of packed B begins, or `n` past the last. The last is padded to a multiple of four columns. A panel of
// four is slow, so it takes four more from the panel before it.
constexpr size_t panel_start(size_t panel, size_t n) {
  const size_t column = panel * kPanelWidth;
  return column >= n ? n : (panel > 0 && n - column <= 4 ? column - 4 : column);
}

// A panel of B over this much of K stays in the first-level cache while the rows of a block pass by.
inline constexpr size_t kMostDepth = 512;

// Blocks of rows are multiples of this, so that only the last has a partial tile.
inline constexpr size_t kRowMultiple = 6;

// One panel gives a single row too few sums to keep the multipliers busy, so it may take this many at once.
inline constexpr size_t kWidePanels = 9 / kPanelVectors;
inline constexpr size_t kWideStrip = kWidePanels * kPanelWidth;

// A single tile waits for memory whether or not it fetches the next strip meanwhile.
inline constexpr size_t kLeastPrefetchingRows = 2 * kTileRows;

// Some rows of A times one panel of B, over part of K.
struct Strip {
  size_t rows, columns;
  const float* a;
  const size_t* a_offsets;  // Of each row.
  const size_t* pieces;     // Within a row.
  size_t piece_count, piece_length;
  const float* b;
  size_t panel_stride;  // For a wide strip.
  const float* next_b;  // As much of B as this strip reads, to fetch into the cache meanwhile; or null.
  float* c;
  const size_t* c_offsets;
  bool accumulate;        // The sums start from what is in C.
  const float* bias;      // Or else from this.
  const float* residual;  // Added at the end; or null.
  bool clamp;
  float low, high;
};

void multiply_strip(const Strip& strip);

// Fewer columns than a vector has lanes would waste the rest, so these strips put values of k in the lanes instead.
// Their sums depend on how K is cut into strips, each of which may cover kMostDepth.
constexpr bool is_narrow(size_t n, size_t piece_length) { return n < 4 && piece_length >= 16; }
void multiply_narrow(const Strip& strip);

}  // namespace weft::kernels
