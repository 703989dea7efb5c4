#include "kernels/quantized/integer_tiles.h"

#include <algorithm>

#include "core/checked.h"
#include "core/limits.h"
#include "core/parallel.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Prepared rows should stay in the second-level cache, yet be enough to repay spreading each panel.
constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kMinBlockRows = 32;
constexpr size_t kMaxBlockRows = 128;

template <size_t kBits>
WEFT_INLINE void spread(const uint32_t* words, size_t count, const u32x4 (&zeros)[2], uint32_t* steps) {
  const u32x4 mask = field_mask(kBits);
  u32x4 terms[2] = {};
  for (; count > 0; --count, words += kPanelColumns) {
    const u32x4 packed[2] = {load(words), load(words + 4)};
#pragma unroll
    for (size_t i = 0; i < 16 / kBits; i += 2, steps += 2 * kPanelColumns) {
      u32x4 quants[2][2];
#pragma unroll
      for (size_t step = 0; step < 2; ++step) {
        quants[step][0] = subtract_halves(field<kBits>(packed[0], i + step, mask), zeros[0]);
        quants[step][1] = subtract_halves(field<kBits>(packed[1], i + step, mask), zeros[1]);
        store(steps + step * kPanelColumns, quants[step][0]);
        store(steps + step * kPanelColumns + 4, subtract_halves(quants[step][1], quants[step][0]));
      }
      terms[0] -= dot_pairs(quants[0][0], quants[1][0]);
      terms[1] -= dot_pairs(quants[0][1], quants[1][1]);
    }
  }
  store(steps, terms[0]);
  store(steps + 4, terms[1]);
}

}  // namespace

size_t rows_per_block(size_t m, size_t row_bytes) {
  if (m < kTileRows) return m;
  const size_t most = std::clamp(kBlockBytes / std::max<size_t>(row_bytes, 1), kMinBlockRows, kMaxBlockRows);
  return round_up(ceil_div(m, ceil_div(m, most)), kTileRows);
}

void for_each_chunk(size_t m, size_t block_rows, const PackedQuants& b, FunctionRef<void(const Chunk&)> body) {
  // Threads share out pairs of panels, so that no two write to one cache line of floats.
  constexpr size_t kUnit = 2 * kPanelColumns;
  const size_t units = ceil_div(b.columns, kUnit);
  // Reading the weights costs about as much as two more rows.
  const size_t cost = (block_rows + 2) * std::min(b.depth + 2 * kUnit, size_t{1} << 20) * 2;
  size_t prepared[kMaxThreads];
  std::fill_n(prepared, thread_count(), m);
  parallel_for(ceil_div(m, block_rows) * units, cost, [&](size_t begin, size_t end, size_t thread) {
    while (begin < end) {
      const size_t row = begin / units * block_rows;
      const size_t unit = begin % units;
      const size_t count = std::min({end - begin, units - unit, kChunkColumns / kUnit});
      const size_t column = unit * kUnit;
      const bool new_rows = prepared[thread] != row;
      if (new_rows) prepared[thread] = row;
      body({row, std::min(block_rows, m - row), column, std::min(count * kUnit, b.columns - column), thread, new_rows});
      begin += count;
    }
  });
}

void pair_up(int16_t* row, size_t count, size_t bits) {
  for (int16_t* end = row + count; row < end; row += 8) {
    const i16x8 v = load(row);
    if (bits == 8) {
      store(row, __builtin_shufflevector(v, v, 0, 2, 1, 3, 4, 6, 5, 7));
    } else if (bits == 4) {
      store(row, zip_low(v, as<i16x8>(__builtin_shufflevector(as<i32x4>(v), as<i32x4>(v), 2, 3, 2, 3))));
    } else {
      const i16x8 next = load(row + 8);
      store(row, zip_low(v, next));
      store(row += 8, zip_high(v, next));
    }
  }
}

void interleave_rows(const uint32_t* rows, size_t steps, uint32_t* tile) {
  for (size_t step = 0; step < steps; step += 4) {
    f32x4 v[kTileRows];
#pragma unroll
    for (size_t row = 0; row < kTileRows; ++row) v[row] = load_as<f32x4>(rows + row * steps + step);
    transpose4(v[0], v[1], v[2], v[3]);
#pragma unroll
    for (size_t i = 0; i < 4; ++i) store(tile + (step + i) * kTileRows, as<u32x4>(v[i]));
  }
}

void finish_tile(uint32_t* tile, size_t steps) {
  u32x4 terms = {};
  for (; steps > 0; steps -= 2, tile += 2 * kTileRows) terms -= dot_pairs(load(tile), load(tile + kTileRows));
  store(tile, terms);
}

void spread_panel(const uint32_t* words, size_t count, size_t bits, u32x4 left_zeros, u32x4 right_zeros,
                  uint32_t* steps) {
  const u32x4 zeros[2] = {left_zeros | left_zeros << 16, right_zeros | right_zeros << 16};
  if (bits == 4) return spread<4>(words, count, zeros, steps);
  return bits == 8 ? spread<8>(words, count, zeros, steps) : spread<2>(words, count, zeros, steps);
}

void spread_centered(const PackedQuants& b, const ZeroPoints& zeros, size_t panel, uint32_t* steps) {
  const auto quants = zeros.of_panel(panel * kPanelColumns, b.columns);
  spread_panel(b.panel(panel), b.column_words(), 8, load(quants.data()), load(quants.data() + 4), steps);
}

}  // namespace weft::kernels
