#pragma once

#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "kernels/quantized/packed_quants.h"
#include "kernels/quantized/zero_points.h"
#include "kernels/simd/integer.h"

// What the two quantised matrix products share. Both multiply pairs of int16, which is exact on every processor. A
// step is one 32-bit word from each row and each column: two int16, or four int8.
//
// A few rows are multiplied one by one, straight from the packed words. For more, each panel is first spread into
// int16 with its zero points taken off, and then multiplied by kTileRows interleaved rows at a time.
namespace weft::kernels {

inline constexpr size_t kTileRows = 4;
// Results are gathered in scratch rows of this many columns before the epilogue sees them.
inline constexpr size_t kChunkColumns = 64;

// How many rows to prepare at once, if each takes `row_bytes`: all of them if they are fewer than a tile, and
// otherwise a multiple of kTileRows.
size_t rows_per_block(size_t m, size_t row_bytes);

struct Chunk {
  size_t row, rows;
  size_t column, columns;  // Starts a panel, and has at most kChunkColumns.
  size_t thread;
  bool new_rows;  // This thread's previous chunk had other rows.
};

// Covers an [m, b.columns] result, in parallel.
void for_each_chunk(size_t m, size_t block_rows, const PackedQuants& b, FunctionRef<void(const Chunk&)> body);

// Orders a row, in place, to match the pairs that `field` gives. `count` is a multiple of 8 and fills whole words.
void pair_up(int16_t* row, size_t count, size_t bits);

// tile[step][row] = rows[row][step] for kTileRows rows of `steps` words, a multiple of 4.
void interleave_rows(const uint32_t* rows, size_t steps, uint32_t* tile);

// The mask for `field`, in a form that stays in a register.
WEFT_INLINE simd::u32x4 field_mask(size_t bits) { return simd::opaque_splat(((1U << bits) - 1) * 0x10001); }

// The index-th quantised value of each 16-bit half of four words.
template <size_t kBits>
WEFT_INLINE simd::u32x4 field(simd::u32x4 words, size_t index, simd::u32x4 mask) {
  const auto shifted = simd::as<simd::u32x4>(simd::as<simd::u16x8>(words) >> static_cast<uint16_t>(index * kBits));
  return (index + 1) * kBits == 16 ? shifted : shifted & mask;
}

// Adds the products of one row with one word of each column of a panel.
template <size_t kBits>
WEFT_INLINE void add_word(const uint32_t* row, const uint32_t* words, simd::u32x4 mask, simd::u32x4 (&sums)[2]) {
  const simd::u32x4 left = simd::load_in_order(words);
  const simd::u32x4 right = simd::load_in_order(words + 4);
#pragma unroll
  for (size_t i = 0; i < 16 / kBits; ++i) {
    const simd::u32x4 a = simd::load_splat(row + i);
    sums[0] += simd::dot_pairs(a, field<kBits>(left, i, mask));
    sums[1] += simd::dot_pairs(a, field<kBits>(right, i, mask));
  }
}

// Tiles use Winograd's inner product, which trades half of the multiplications for additions, since processors have
// more adders: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. It is exact as long as each a + b fits int16.
//
// These two ready an even number of steps for it. Each writes its share of the last two terms as one more step.
void finish_tile(uint32_t* tile, size_t steps);
// Spreads `count` words of each column of a panel into steps[step][column], less the columns' zero points. The right
// four columns are held as differences from the left four, which lets add_steps fit 15 registers.
void spread_panel(const uint32_t* words, size_t count, size_t bits, simd::u32x4 left_zeros, simd::u32x4 right_zeros,
                  uint32_t* steps);

// The same for a whole panel of 8 bits.
void spread_centered(const PackedQuants& b, const ZeroPoints& zeros, size_t panel, uint32_t* steps);

// Starts the sums of a finished tile and a spread panel, from the terms that follow their `steps`.
WEFT_INLINE void start_sums(const uint32_t* tile, const uint32_t* panel, size_t steps,
                            simd::u32x4 (&sums)[kTileRows][2]) {
  tile += steps * kTileRows;
  panel += steps * kPanelColumns;
  simd::pin(tile);
  simd::pin(panel);
  WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
    const simd::u32x4 term = simd::load_splat(tile + row);
    sums[row][0] = term + simd::load(panel);
    sums[row][1] = term + simd::load(panel + 4);
  }
}

// Adds an even number of steps, and moves both pointers past them. A turn of a loop costs V8 as many instructions as
// half a step, so callers take many at a time.
template <size_t kSteps>
WEFT_INLINE void add_steps(const uint32_t*& tile, const uint32_t*& panel, simd::u32x4 (&sums)[kTileRows][2]) {
  using namespace simd;
  WEFT_UNROLL for (size_t step = 0; step < kSteps; step += 2) {
    const uint32_t* b = panel + step * kPanelColumns;
    const u32x4 left[2] = {load_in_order(b), load_in_order(b + kPanelColumns)};
    const u32x4 to_right[2] = {load_in_order(b + 4), load_in_order(b + kPanelColumns + 4)};
    WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
      u32x4 x = add_halves(load_splat_at(tile + step * kTileRows + row), left[1]);
      u32x4 y = add_halves(load_splat_at(tile + (step + 1) * kTileRows + row), left[0]);
      pin(x);
      pin(y);
      pin(sums[row][0] += dot_pairs(x, y));
      pin(sums[row][1] += dot_pairs(add_halves(x, to_right[1]), add_halves(y, to_right[0])));
      if (fence(panel, step * kTileRows + row)) return;
    }
  }
  pin(tile += kSteps * kTileRows);
  pin(panel += kSteps * kPanelColumns);
}

}  // namespace weft::kernels
