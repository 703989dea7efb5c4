#include "kernels/quantized/integer_gemm.h"

#include <algorithm>
#include <optional>

#include "core/limits.h"
#include "core/parallel.h"
#include "kernels/quantized/byte_product.h"
#include "kernels/quantized/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Over a shorter sum, bytes save less than it costs to prepare them.
constexpr size_t kLeastByteDepth = 48;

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
    std::ranges::transform(zeros.of_panel(chunk.column + i, b.columns), sums + i,
                           [=](uint32_t zero) { return 0 - sum * zero; });
    multiply_row(row, b.panel((chunk.column + i) / kPanelColumns), b.column_words(), sums + i);
  }
}

// The product in pairs of int16, which takes any bytes on any engine.
class PairProduct {
 public:
  PairProduct(const Patches& a, const PackedQuants& b, const ZeroPoints& zeros, size_t block_rows)
      : a_(a),
        b_(b),
        zeros_(zeros),
        tiled_(a.rows() >= kTileRows && b.depth > 0),
        steps_(b.depth / 2),
        pitch_(steps_ + 1),
        copies_(Scratch::of<uint8_t>(int64_t{kTileRows} * b.depth + kCopyOverrun)),
        rows_(Scratch::of<uint32_t>(int64_t{1} * block_rows * pitch_)),
        panel_(Scratch::of<uint32_t>(int64_t{kPanelColumns} * pitch_)) {}

  void prepare(const Chunk& chunk) const {
    auto* rows = rows_.get<uint32_t>(chunk.thread);
    if (!tiled_) return read_rows(chunk, 0, b_.depth > 0 ? chunk.rows : 0, rows);
    // The panel's room holds the rows of a tile until they are interleaved.
    auto* apart = panel_.get<uint32_t>(chunk.thread);
    for (size_t row = 0; row < chunk.rows; row += kTileRows) {
      read_rows(chunk, row, kTileRows, apart);
      interleave_rows(apart, steps_, rows + row * pitch_);
      finish_tile(rows + row * pitch_, steps_);
    }
  }

  void multiply(const Chunk& chunk, uint32_t* sums) const {
    const auto* rows = rows_.get<uint32_t>(chunk.thread);
    if (!tiled_) {
      for (size_t row = 0; row < chunk.rows; ++row) {
        multiply_by_row(rows + row * steps_, chunk, b_, zeros_, sums + row * kChunkColumns);
      }
      return;
    }
    auto* panel = panel_.get<uint32_t>(chunk.thread);
    for (size_t i = 0; i < chunk.columns; i += kPanelColumns) {
      spread_centered(b_, zeros_, (chunk.column + i) / kPanelColumns, panel);
      for (size_t row = 0; row < chunk.rows; row += kTileRows) {
        multiply_tile(rows + row * pitch_, panel, steps_, sums + row * kChunkColumns + i);
      }
    }
  }

 private:
  // At most kTileRows rows, less their zero point.
  [[gnu::noinline]] void read_rows(const Chunk& chunk, size_t first, size_t count, uint32_t* target) const {
    auto* copies = copies_.get<uint8_t>(chunk.thread);
    auto* rows = reinterpret_cast<int16_t*>(target);
    copy_rows(a_, chunk.row + first, count, b_.depth, copies);
    center(copies, a_.is_signed, a_.zero, rows, count * b_.depth);
    pair_up(rows, count * b_.depth, 8);
  }

  const Patches& a_;
  const PackedQuants& b_;
  const ZeroPoints& zeros_;
  bool tiled_;
  size_t steps_;
  size_t pitch_;  // The steps, and room for the terms of finish_tile or spread_panel.
  Scratch copies_, rows_, panel_;
};

}  // namespace

void integer_gemm(const Patches& a, const PackedQuants& b, const ZeroPoints& zeros, const IntegerOutput& output) {
  if (a.rows() == 0 || b.columns == 0) return;
  const bool tries_bytes = kFastByteDot && a.rows() >= kTileRows && b.depth >= kLeastByteDepth;
  const size_t block_rows = rows_per_block(a.rows(), b.depth * (tries_bytes ? 1 : 2));
  const Scratch scratch = Scratch::of<uint32_t>(int64_t{kChunkColumns} * block_rows);
  const PairProduct pairs(a, b, zeros, block_rows);
  std::optional<ByteProduct> bytes;
  if (tries_bytes) bytes.emplace(a, b, zeros, block_rows);
  bool in_bytes[kMaxThreads];
  for_each_chunk(a.rows(), block_rows, b, [&](const Chunk& chunk) {
    if (chunk.new_rows) {
      in_bytes[chunk.thread] = kFastByteDot && bytes && bytes->prepare(chunk);
      if (!in_bytes[chunk.thread]) pairs.prepare(chunk);
    }
    auto* sums = scratch.get<uint32_t>(chunk.thread);
    if (kFastByteDot && bytes && in_bytes[chunk.thread]) {
      bytes->multiply(chunk, sums);
    } else {
      pairs.multiply(chunk, sums);
    }
    write_sums(sums, chunk.row, chunk.rows, chunk.column, chunk.columns, output);
  });
}

}  // namespace weft::kernels
