#pragma once

#include <cstddef>

#include "kernels/simd/processor.h"

// The innermost part of gemm.cpp.
namespace weft::kernels {

// The shape of packed B, and of the tile that does most of the work. It changes no result.
struct PanelForm {
  size_t width;
  size_t tile_rows;

  // One panel gives a single row too few sums to keep the multipliers busy. So a wide strip has a panel in place of
  // each of a tile's rows.
  constexpr size_t wide_panels() const { return tile_rows; }
  constexpr size_t wide_columns() const { return wide_panels() * width; }
  // A single tile waits for memory whether or not it fetches the next strip meanwhile.
  constexpr size_t least_prefetching_rows() const { return 2 * tile_rows; }
  bool operator==(const PanelForm&) const = default;
};

// A fused multiply-add needs nine sums under way. Without it, a tile needs a register more and twice the instructions,
// so one with fewer splats is faster.
inline constexpr PanelForm kFusedForm = {.width = 12, .tile_rows = 3};
inline constexpr PanelForm kUnfusedForm = {.width = 16, .tile_rows = 2};

// Tests assign to it, to run both forms.
inline PanelForm panel_form = simd::fuses_multiply_add() ? kFusedForm : kUnfusedForm;

// Where a panel of packed B begins, or `n` past the last. The last is padded to a multiple of four columns. A panel of
// four is slow, so it takes four more from the panel before it.
inline size_t panel_start(size_t panel, size_t n) {
  const size_t column = panel * panel_form.width;
  return column >= n ? n : (panel > 0 && n - column <= 4 ? column - 4 : column);
}

// A panel of B over this much of K stays in the first-level cache while the rows of a block pass by.
inline constexpr size_t kMostDepth = 512;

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
