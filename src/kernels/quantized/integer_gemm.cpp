#include "kernels/quantized/integer_gemm.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/quantized/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

// The zero points of a panel, times `factor`.
[[gnu::noinline]] void panel_zeros(const ZeroPoints& zeros, size_t first, size_t columns, uint32_t factor,
                                   uint32_t* target) {
  for (size_t i = 0; i < kPanelColumns; ++i) target[i] = zeros.at(std::min(first + i, columns - 1)) * factor;
}

void spread_centered(const PackedQuants& b, const ZeroPoints& zeros, size_t panel, uint32_t* steps) {
  uint32_t quants[kPanelColumns];
  panel_zeros(zeros, panel * kPanelColumns, b.columns, 1, quants);
  spread_panel(b.panel(panel), b.column_words(), 8, load(quants), load(quants + 4), steps);
}

[[gnu::noinline]] void multiply_tile(const uint32_t* tile, const uint32_t* panel, size_t steps, uint32_t* target) {
  u32x4 sums[kTileRows][2];
  start_sums(tile, panel, steps, sums);
  const uint32_t* const end = panel + steps * kPanelColumns;
  const uint32_t* const rest = end - steps % 16 * kPanelColumns;
  while (panel != rest) add_steps<16>(tile, panel, sums);
  while (panel != end) add_steps<4>(tile, panel, sums);
#pragma unroll
  for (size_t row = 0; row < kTileRows; ++row) {
    store(target + row * kChunkColumns, sums[row][0]);
    store(target + row * kChunkColumns + 4, sums[row][1]);
  }
}

// Adds to `target`.
[[gnu::noinline]] void multiply_row(const uint32_t* row, const uint32_t* words, size_t count, uint32_t* target) {
  const u32x4 mask = field_mask(8);
  u32x4 sums[2] = {load(target), load(target + 4)};
  for (; count > 0; --count, row += 2, words += kPanelColumns) add_word<8>(row, words, mask, sums);
  store(target, sums[0]);
  store(target + 4, sums[1]);
}

uint32_t sum_row(const uint32_t* row, size_t steps) {
  u32x4 sums = {};
  for (size_t i = 0; i < steps; i += 4) sums += as<u32x4>(add_pairs(load(row + i)));
  return sums[0] + sums[1] + sums[2] + sums[3];
}

void multiply_by_row(const uint32_t* row, const Chunk& chunk, const PackedQuants& b, const ZeroPoints& zeros,
                     uint32_t* sums) {
  const uint32_t sum = sum_row(row, b.depth / 2);
  for (size_t i = 0; i < chunk.columns; i += kPanelColumns) {
    panel_zeros(zeros, chunk.column + i, b.columns, 0 - sum, sums + i);
    multiply_row(row, b.panel((chunk.column + i) / kPanelColumns), b.column_words(), sums + i);
  }
}

void multiply_tiles(const uint32_t* tiles, const Chunk& chunk, const PackedQuants& b, const ZeroPoints& zeros,
                    uint32_t* panel, uint32_t* sums) {
  const size_t steps = b.depth / 2;
  for (size_t i = 0; i < chunk.columns; i += kPanelColumns) {
    spread_centered(b, zeros, (chunk.column + i) / kPanelColumns, panel);
    for (size_t row = 0; row < chunk.rows; row += kTileRows) {
      multiply_tile(tiles + row * (steps + 1), panel, steps, sums + row * kChunkColumns + i);
    }
  }
}

// Rows past the chunk's last are zero.
[[gnu::noinline]] void read_rows(RowSource a, const Chunk& chunk, size_t first, size_t count, size_t k, size_t depth,
                                 uint32_t* target) {
  auto* rows = reinterpret_cast<int16_t*>(target);
  for (size_t i = 0; i < count; ++i) {
    if (first + i < chunk.rows) {
      a(chunk.row + first + i, rows + i * depth);
      store(rows + i * depth + k, i16x8{});
    } else {
      std::memset(rows + i * depth, 0, depth * sizeof(int16_t));
    }
  }
  pair_up(rows, count * depth, 8);
}

// The sums of a chunk's pixels for one panel of channels. `taps` is in the order of the weights' steps.
[[gnu::noinline]] void multiply_taps(const int16_t* image, std::span<const uint32_t> pixels,
                                     std::span<const uint32_t> taps, const uint32_t* weights, uint32_t* target) {
  // Two pixels share each load of the weights. A last odd one is done twice, into a spare row.
  for (size_t i = 0; i < pixels.size(); i += 2, target += 2 * kChunkColumns) {
    const int16_t* patches[2] = {image + pixels[i], image + pixels[std::min(i + 1, pixels.size() - 1)]};
    u32x4 sums[2][2] = {};
    const uint32_t* step = weights;
    for (size_t tap = 0; tap < taps.size(); tap += 2, step += kPanelColumns) {
      const u32x4 left = load(step);
      const u32x4 right = add_halves(left, load(step + 4));
#pragma unroll
      for (size_t p = 0; p < 2; ++p) {
        const i16x8 first = load(patches[p] + taps[tap]);
        const i16x8 second = load(patches[p] + taps[tap + 1]);
        sums[p][0] += dot_pairs(as<u32x4>(zip_low(first, second)), left);
        sums[p][1] += dot_pairs(as<u32x4>(zip_high(first, second)), right);
      }
    }
#pragma unroll
    for (size_t p = 0; p < 2; ++p) {
      store(target + p * kChunkColumns, sums[p][0]);
      store(target + p * kChunkColumns + 4, sums[p][1]);
    }
  }
}

}  // namespace

void integer_gemm(size_t m, size_t k, RowSource a, const PackedQuants& b, const ZeroPoints& zeros,
                  const IntegerOutput& output) {
  if (m == 0 || b.columns == 0) return;
  const size_t steps = b.depth / 2;
  // Room for the terms of finish_tile and spread_panel.
  const size_t pitch = steps + 1;
  const size_t block_rows = rows_per_block(m, steps * sizeof(uint32_t));
  const bool tiled = m >= kTileRows && k > 0;
  const Scratch scratch = Scratch::of<uint32_t>(int64_t{1} * block_rows * kChunkColumns +
                                                int64_t{1} * (block_rows + kPanelColumns) * pitch + kOverrun);
  for_each_chunk(m, block_rows, b, [&](const Chunk& chunk) {
    auto* sums = scratch.get<uint32_t>(chunk.thread);
    uint32_t* panel = sums + block_rows * kChunkColumns;
    uint32_t* rows = panel + kPanelColumns * pitch;
    if (chunk.new_rows && !tiled) {
      read_rows(a, chunk, 0, chunk.rows, k, b.depth, rows);
    } else if (chunk.new_rows) {
      for (size_t row = 0; row < chunk.rows; row += kTileRows) {
        read_rows(a, chunk, row, kTileRows, k, b.depth, panel);
        interleave_rows(panel, steps, rows + row * pitch);
        finish_tile(rows + row * pitch, steps);
      }
    }
    if (tiled) {
      multiply_tiles(rows, chunk, b, zeros, panel, sums);
    } else {
      for (size_t row = 0; row < chunk.rows; ++row) {
        multiply_by_row(rows + row * steps, chunk, b, zeros, sums + row * kChunkColumns);
      }
    }
    write_sums(sums, chunk.row, chunk.rows, chunk.column, chunk.columns, output);
  });
}

void gather_patch(const Patches& patches, size_t pixel, size_t channels, int16_t* target) {
  const int16_t* patch = patches.image + patches.pixels[pixel];
  for (const uint32_t tap : patches.taps) {
    for (size_t i = 0; i < channels; i += 8) store(target + i, load(patch + tap + i));
    target += channels;
  }
}

void integer_depthwise(const Patches& patches, const PackedQuants& weights, const ZeroPoints& zeros,
                       const IntegerOutput& output) {
  const size_t pixels = patches.pixels.size();
  if (pixels == 0 || weights.columns == 0) return;
  const size_t panels = panel_count(weights.columns);
  const size_t panel_size = (weights.depth / 2 + 1) * kPanelColumns;
  const Buffer spread = Buffer::of<uint32_t>(int64_t{1} * panels * panel_size);
  for (size_t i = 0; i < panels; ++i) spread_centered(weights, zeros, i, spread.data<uint32_t>() + i * panel_size);

  // Each four taps make two steps, (0, 2) and (1, 3). A slot past the last tap gets a weight of zero.
  const size_t count = patches.taps.size();
  const size_t slots = round_up<size_t>(count, 4) - (count % 4 == 1 ? 2 : 0);
  const Buffer taps = Buffer::of<uint32_t>(static_cast<int64_t>(slots));
  for (size_t slot = 0; slot < slots; ++slot) {
    const size_t tap = slot / 4 * 4 + slot % 2 * 2 + slot % 4 / 2;
    taps.data<uint32_t>()[slot] = tap < count ? patches.taps[tap] : 0;
    const uint32_t keep = slot % 2 == 0 ? 0xffff0000 : 0xffff;
    for (size_t i = 0; tap >= count && i < panels; ++i) {
      uint32_t* step = spread.data<uint32_t>() + i * panel_size + slot / 2 * kPanelColumns;
      for (size_t column = 0; column < kPanelColumns; ++column) step[column] &= keep;
    }
  }

  constexpr size_t kBlockPixels = 32;
  const Scratch scratch = Scratch::of<uint32_t>(int64_t{kChunkColumns} * kBlockPixels);
  for_each_chunk(pixels, kBlockPixels, weights, [&](const Chunk& chunk) {
    auto* sums = scratch.get<uint32_t>(chunk.thread);
    for (size_t column = 0; column < chunk.columns; column += kPanelColumns) {
      const size_t channel = chunk.column + column;
      multiply_taps(patches.image + channel, patches.pixels.subspan(chunk.row, chunk.rows),
                    {taps.data<uint32_t>(), slots}, spread.data<uint32_t>() + channel / kPanelColumns * panel_size,
                    sums + column);
    }
    write_sums(sums, chunk.row, chunk.rows, chunk.column, chunk.columns, output);
  });
}

}  // namespace weft::kernels
