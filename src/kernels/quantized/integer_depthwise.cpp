#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/quantized/integer_gemm.h"
#include "kernels/quantized/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

// So many pixels share each load of the weights.
constexpr size_t kTilePixels = 4;

// `taps` is in the order of the weights' steps.
WEFT_INLINE void add_taps(const int16_t* const (&patches)[kTilePixels], std::span<const uint32_t> taps,
                          const uint32_t* step, u32x4 (&sums)[kTilePixels][2]) {
  for (const uint32_t* tap = taps.data(); tap != taps.data() + taps.size();) {
    const uint32_t offsets[2] = {tap[0], tap[1]};
    const u32x4 left = load(step);
    const u32x4 right = add_halves(left, load(step + 4));
    WEFT_UNROLL for (size_t p = 0; p < kTilePixels; ++p) {
      if (p == kTilePixels / 2 && fence(step, p)) return;
      const i16x8 first = load(patches[p] + offsets[0]);
      const i16x8 second = load(patches[p] + offsets[1]);
      pin(sums[p][0] += dot_pairs(as<u32x4>(zip_low(first, second)), left));
      pin(sums[p][1] += dot_pairs(as<u32x4>(zip_high(first, second)), right));
    }
    pin(step += kPanelColumns);
    pin(tap += 2);
  }
}

// The sums of a chunk's pixels for one panel of channels. A short last tile repeats its last pixel, into spare rows.
[[gnu::noinline]] void multiply_taps(const int16_t* image, std::span<const uint32_t> pixels,
                                     std::span<const uint32_t> taps, const uint32_t* weights, uint32_t* target) {
  for (size_t i = 0; i < pixels.size(); i += kTilePixels, target += kTilePixels * kChunkColumns) {
    const int16_t* patches[kTilePixels];
    WEFT_UNROLL for (size_t p = 0; p < kTilePixels; ++p)
        pin(patches[p] = image + pixels[std::min(i + p, pixels.size() - 1)]);
    u32x4 sums[kTilePixels][2] = {};
    add_taps(patches, taps, weights, sums);
    pin(target);
    WEFT_UNROLL for (size_t p = 0; p < kTilePixels; ++p) {
      store(target + p * kChunkColumns, sums[p][0]);
      store(target + p * kChunkColumns + 4, sums[p][1]);
    }
  }
}

}  // namespace

void integer_depthwise(const CenteredPatches& patches, const PackedQuants& weights, const ZeroPoints& zeros,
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

  constexpr size_t kBlockPixels = 64;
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
