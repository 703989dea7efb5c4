#include "kernels/quantized/block_gemm.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/quantized/block_rows.h"
#include "kernels/quantized/integer_tiles.h"

// Rows are cut into groups that each lie within one block of weights. A group's products are summed as integers, then
// scaled and added up as floats.
namespace weft::kernels {
namespace {

using namespace simd;

// Transformers have a few activations far larger than the rest. Leaving out those above this many times the row's
// mean magnitude, about one in a hundred, cuts the error in a decoder's logits about threefold.
constexpr float kOutlierRatio = 6;
// A model that asks for speed leaves out only those that would round most of their group to zero.
constexpr float kCoarseOutlierRatio = 24;

// One panel of the weights.
struct Panel {
  const uint32_t* words;
  const float* scales;
  const float* zeros;
  size_t zero_step;  // Floats from one block to the next.
};

// How a row or a panel divides into groups.
struct Groups {
  RowFormat format;
  size_t count;
  size_t per_block;
};

WEFT_INLINE f32x4 splat_float(const uint32_t* word) { return as<f32x4>(load_splat(word)); }

// Eight steps of int8 by 4 bits cannot overflow the int16 that hold their sums.
WEFT_INLINE void add_bytes(u32x4 (&sums)[2], u32x4 a, const u32x4 (&quants)[2]) {
  WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
    pin(sums[half] = add_halves(sums[half], as<u32x4>(dot_byte_pairs(a, quants[half]))));
  }
}

// Half the largest group, straight from the packed words. Moves both pointers past it. `high` is for kTwoBytes.
template <size_t kBits, Digits kDigits>
WEFT_INLINE void add_packed(const uint32_t*& row, const uint32_t*& words, u32x4 mask, u32x4 (&sums)[2],
                            u32x4 (&high)[2]) {
  constexpr size_t kWords = kMaxGroup / 2 * kBits / 32;
  WEFT_UNROLL for (size_t word = 0; word < kWords; ++word) {
    if (word > 0 && fence(words, word)) return;
    if constexpr (kDigits == Digits::kInt16) {
      add_word<kBits>(row, words + word * kPanelColumns, mask, sums);
    } else {
      const u32x4 packed[2] = {load_in_order(words + word * kPanelColumns),
                               load_in_order(words + word * kPanelColumns + 4)};
      WEFT_UNROLL for (size_t nibble = 0; nibble < 2; ++nibble) {
        const u32x4 quants[2] = {packed[0] >> 4 * nibble & mask, packed[1] >> 4 * nibble & mask};
        add_bytes(sums, load_splat(row + nibble), quants);
        if constexpr (kDigits == Digits::kTwoBytes) add_bytes(high, load_splat(row + 2 + nibble), quants);
      }
    }
    pin(row += kDigits == Digits::kInt8 ? 2 : 16 / kBits);
  }
  pin(words += kWords * kPanelColumns);
}

// One row by one panel. The zero points come off through the row's sums.
template <size_t kBits, Digits kDigits>
[[gnu::noinline]] void multiply_row(const uint32_t* row, const Panel& panel, const Groups& groups, float* target) {
  const u32x4 mask = kDigits == Digits::kInt16 ? field_mask(kBits) : opaque_splat(0x0f0f0f0fU);
  const u32x4 ones = opaque_splat(0x00010001U);
  const u32x4 high_weight = ones << 8;
  const bool whole = groups.format.group == kMaxGroup;
  const size_t per_block = groups.per_block;
  auto [words, scales, zeros, zero_step] = panel;
  const uint32_t* const end = row + groups.count * groups.format.group_words();
  f32x4 totals[2] = {};
  size_t in_block = per_block;
  while (row != end) {
    u32x4 sums[2] = {}, high[2] = {};
    add_packed<kBits, kDigits>(row, words, mask, sums, high);
    if (whole) add_packed<kBits, kDigits>(row, words, mask, sums, high);
    const f32x4 scale = splat_float(row + 1);
    const f32x4 row_sum = splat_float(row + 2);
    pin(row += 3);
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      u32x4 sum = kDigits == Digits::kInt16 ? sums[half] : dot_pairs(sums[half], ones);
      if constexpr (kDigits == Digits::kTwoBytes) sum += dot_pairs(high[half], high_weight);
      const f32x4 centered = madd(load(zeros + 4 * half), row_sum, to_float(as<i32x4>(sum)) * scale);
      totals[half] = madd(centered, load(scales + 4 * half), totals[half]);
    }
    if (--in_block == 0) {
      in_block = per_block;
      pin(scales += kPanelColumns);
      pin(zeros += zero_step);
    }
  }
  store(target, totals[0]);
  store(target + 4, totals[1]);
}

// Gives a panel the form of a row: each group has its steps, the terms of spread_panel, and its scales. Steps of int8
// keep their zero points, so in place of the terms they have those, scaled.
[[gnu::noinline]] void spread_groups(Panel panel, const Groups& groups, uint32_t* target) {
  const size_t words = groups.format.group * groups.format.bits / 32;
  const u32x4 mask = opaque_splat(0x0f0f0f0fU);
  const bool bytes = groups.format.digits == Digits::kInt8;
  const f32x4 bias = opaque_splat(kRoundingBias);
  size_t in_block = 0;
  for (size_t left = groups.count; left > 0; --left, panel.words += words * kPanelColumns) {
    if (bytes) {
      for (size_t word = 0; word < words; ++word, target += 2 * kPanelColumns) {
#pragma unroll
        for (size_t i = 0; i < kPanelColumns; i += 4) {
          const u32x4 quants = load(panel.words + word * kPanelColumns + i);
          store(target + i, quants & mask);
          store(target + kPanelColumns + i, quants >> 4 & mask);
        }
      }
    } else {
      spread_panel(panel.words, words, groups.format.bits, as<u32x4>(round_small(load(panel.zeros), bias)),
                   as<u32x4>(round_small(load(panel.zeros + 4), bias)), target);
      target += groups.format.steps() * kPanelColumns;
    }
#pragma unroll
    for (size_t i = 0; i < kPanelColumns; i += 4) {
      if (bytes) store(target + i, as<u32x4>(load(panel.zeros + i) * load(panel.scales + i)));
      store(target + kPanelColumns + i, as<u32x4>(load(panel.scales + i)));
    }
    target += 2 * kPanelColumns;
    if (++in_block == groups.per_block) {
      in_block = 0;
      panel.scales += kPanelColumns;
      panel.zeros += panel.zero_step;
    }
  }
}

// The steps of half the largest group.
template <bool kBytes>
WEFT_INLINE void add_half_group(const uint32_t*& tile, const uint32_t*& panel, u32x4 (&sums)[kTileRows][2]) {
  if constexpr (kBytes) {
    WEFT_UNROLL for (size_t step = 0; step < kMaxGroup / 8; ++step) {
      const u32x4 quants[2] = {load_in_order(panel + step * kPanelColumns),
                               load_in_order(panel + step * kPanelColumns + 4)};
      WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
        add_bytes(sums[row], load_splat_at(tile + step * kTileRows + row), quants);
      }
      if (fence(panel, step)) return;
    }
    pin(tile += kMaxGroup / 8 * kTileRows);
    pin(panel += kMaxGroup / 8 * kPanelColumns);
  } else {
    add_steps<kMaxGroup / 4>(tile, panel, sums);
  }
}

// The integer sums take the registers, so the floats add up in `target`.
template <bool kBytes>
[[gnu::noinline]] void multiply_tile(const uint32_t* tile, const uint32_t* panel, const Groups& groups, float* target) {
  const size_t steps = groups.format.steps();
  const uint32_t* const end = panel + groups.count * (steps + 2) * kPanelColumns;
  const bool whole = groups.format.group == kMaxGroup;
  pin(target);
  WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
    store(target + row * kChunkColumns, f32x4{});
    store(target + row * kChunkColumns + 4, f32x4{});
  }
  while (panel != end) {
    u32x4 sums[kTileRows][2] = {};
    if constexpr (!kBytes) start_sums(tile, panel, steps, sums);
    add_half_group<kBytes>(tile, panel, sums);
    if (whole) add_half_group<kBytes>(tile, panel, sums);
    const f32x4 scales[2] = {load_as<f32x4>(panel + kPanelColumns), load_as<f32x4>(panel + kPanelColumns + 4)};
    pin(tile += kTileRows);
    const uint32_t* row_sums = tile + kTileRows;
    pin(row_sums);
    WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
      const f32x4 scale = splat_float(tile + row);
      WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
        float* place = target + row * kChunkColumns + 4 * half;
        f32x4 total = load_in_order(place);
        if constexpr (kBytes) total = madd(splat_float(row_sums + row), load_as<f32x4>(panel + 4 * half), total);
        const f32x4 sum = to_float(kBytes ? add_pairs(sums[row][half]) : as<i32x4>(sums[row][half]));
        store(place, madd(sum, scale * scales[half], total));
      }
    }
    pin(tile = row_sums + kTileRows);
    pin(panel += 2 * kPanelColumns);
  }
}

// An outlier, and where its weights lie in any panel.
struct PlacedOutlier {
  uint32_t word, shift, scale;
  float value;
};

// `counts` says how many of the outliers each row has.
[[gnu::noinline]] void add_outliers(const PlacedOutlier* outlier, std::span<const uint32_t> counts, const Panel& panel,
                                    size_t bits, float* target) {
  const u32x4 mask = opaque_splat((1U << bits) - 1);
  const auto [words, scales, zeros, zero_step] = panel;
  const uint32_t zero_mask = zero_step == 0 ? 0 : ~0U;
  for (const uint32_t count : counts) {
    f32x4 totals[2] = {load(target), load(target + 4)};
    for (const PlacedOutlier* end = outlier + count; outlier != end; ++outlier) {
      const f32x4 value = load_splat(&outlier->value);
#pragma unroll
      for (size_t half = 0; half < 2; ++half) {
        const f32x4 quant = to_float(as<i32x4>(load(words + outlier->word + 4 * half) >> outlier->shift & mask));
        const f32x4 zero = load(zeros + (outlier->scale & zero_mask) + 4 * half);
        totals[half] = madd((quant - zero) * load(scales + outlier->scale + 4 * half), value, totals[half]);
      }
    }
    store(target, totals[0]);
    store(target + 4, totals[1]);
    target += kChunkColumns;
  }
}

class BlockProduct {
 public:
  BlockProduct(const BlockGemm& problem, const BlockWeights& weights)
      : problem_(problem),
        weights_(weights),
        tiled_(problem.m >= kTileRows && (weights.whole_zeros || (problem.coarse && takes_bytes()))),
        groups_(divide()),
        row_words_(round_up<size_t>(groups_.count * groups_.format.group_words(), 4)),
        block_rows_(rows_per_block(problem.m, row_words_ * sizeof(uint32_t))),
        blocks_(weights.quants.depth / weights.block_size),
        sums_(Scratch::of<float>(int64_t{kChunkColumns} * block_rows_)),
        words_(Scratch::of<uint32_t>(int64_t{1} * row_words_ * (block_rows_ + kPanelColumns))),
        found_(Scratch::of<Outlier>(problem.k)),
        outliers_(Scratch::of<PlacedOutlier>(int64_t{1} * problem.k * block_rows_)),
        outlier_counts_(Scratch::of<uint32_t>(block_rows_)) {
    std::fill_n(middle_, kPanelColumns, static_cast<float>(1 << (weights.quants.bits - 1)));
  }

  void run() const {
    for_each_chunk(problem_.m, block_rows_, weights_.quants, [&](const Chunk& chunk) {
      if (chunk.new_rows) round_rows(chunk);
      multiply(chunk);
      for (size_t row = 0; row < chunk.rows; ++row) finish_row(chunk, row);
    });
  }

 private:
  bool takes_bytes() const { return kFastByteDot && weights_.quants.bits == 4; }

  Groups divide() const {
    const size_t group = weights_.block_size % kMaxGroup == 0 ? kMaxGroup : kMaxGroup / 2;
    Digits digits = Digits::kInt16;
    if (takes_bytes() && (problem_.coarse || !tiled_)) digits = problem_.coarse ? Digits::kInt8 : Digits::kTwoBytes;
    return {{group, weights_.quants.bits, digits}, ceil_div(problem_.k, group), weights_.block_size / group};
  }

  Panel panel(size_t column) const {
    const size_t offset = column * blocks_;
    const bool has_zeros = weights_.zeros != nullptr;
    return {weights_.quants.panel(column / kPanelColumns), weights_.scales + offset,
            has_zeros ? weights_.zeros + offset : middle_, has_zeros ? kPanelColumns : 0};
  }
  // Room for a spread panel, which also holds the rows of a tile until they are interleaved.
  uint32_t* spread(const Chunk& chunk) const { return words_.get<uint32_t>(chunk.thread); }
  uint32_t* rounded(const Chunk& chunk, size_t row) const { return spread(chunk) + (kPanelColumns + row) * row_words_; }
  float* sums(const Chunk& chunk, size_t row) const { return sums_.get<float>(chunk.thread) + row * kChunkColumns; }

  PlacedOutlier place(const Outlier& outlier) const {
    const uint32_t bit = outlier.index * static_cast<uint32_t>(weights_.quants.bits);
    return {bit / 32 * uint32_t{kPanelColumns}, bit % 32,
            static_cast<uint32_t>(outlier.index / weights_.block_size * kPanelColumns), outlier.value};
  }

  [[gnu::noinline]] void round_rows(const Chunk& chunk) const {
    const RowFormat& format = groups_.format;
    const float ratio = problem_.coarse ? kCoarseOutlierRatio : kOutlierRatio;
    auto* found = found_.get<Outlier>(chunk.thread);
    auto* placed = outliers_.get<PlacedOutlier>(chunk.thread);
    for (size_t row = 0; row < chunk.rows; ++row) {
      const size_t in_tile = row % kTileRows;
      uint32_t* target = tiled_ ? spread(chunk) + in_tile * row_words_ : rounded(chunk, row);
      const size_t count =
          round_row(problem_.a + (chunk.row + row) * problem_.k, problem_.k, format, ratio, target, found);
      for (size_t i = 0; i < count; ++i) *placed++ = place(found[i]);
      outlier_counts_.get<uint32_t>(chunk.thread)[row] = static_cast<uint32_t>(count);
      if (!tiled_ || (in_tile + 1 < kTileRows && row + 1 < chunk.rows)) continue;
      std::memset(target + row_words_, 0, (kTileRows - 1 - in_tile) * row_words_ * sizeof(uint32_t));
      uint32_t* tile = rounded(chunk, row - in_tile);
      interleave_rows(spread(chunk), row_words_, tile);
      for (size_t i = 0; format.digits == Digits::kInt16 && i < groups_.count; ++i) {
        finish_tile(tile + i * format.group_words() * kTileRows, format.steps());
      }
    }
  }

  [[gnu::noinline]] void multiply(const Chunk& chunk) const {
    const size_t bits = weights_.quants.bits;
    constexpr Digits kForNibbles = kFastByteDot ? Digits::kTwoBytes : Digits::kInt16;
    auto* by_row = bits == 8 ? multiply_row<8, Digits::kInt16> : multiply_row<2, Digits::kInt16>;
    if (bits == 4) by_row = multiply_row<4, kForNibbles>;
    auto* by_tile = multiply_tile<false>;
    if (kFastByteDot && groups_.format.digits == Digits::kInt8) {
      by_row = multiply_row<4, Digits::kInt8>;
      by_tile = multiply_tile<true>;
    }
    const std::span<const uint32_t> outlier_counts(outlier_counts_.get<uint32_t>(chunk.thread), chunk.rows);
    const bool has_outliers = std::ranges::any_of(outlier_counts, [](uint32_t count) { return count != 0; });
    for (size_t column = 0; column < chunk.columns; column += kPanelColumns) {
      const Panel weights = panel(chunk.column + column);
      if (tiled_) spread_groups(weights, groups_, spread(chunk));
      for (size_t row = 0; row < chunk.rows; row += tiled_ ? kTileRows : 1) {
        if (tiled_) {
          by_tile(rounded(chunk, row), spread(chunk), groups_, sums(chunk, row) + column);
        } else {
          by_row(rounded(chunk, row), weights, groups_, sums(chunk, row) + column);
        }
      }
      if (!has_outliers) continue;
      add_outliers(outliers_.get<PlacedOutlier>(chunk.thread), outlier_counts, weights, bits, sums(chunk, 0) + column);
    }
  }

  [[gnu::noinline]] void finish_row(const Chunk& chunk, size_t row) const {
    float* values = sums(chunk, row);
    const Epilogue& epilogue = problem_.epilogue;
    const size_t offset = (chunk.row + row) * weights_.quants.columns + chunk.column;
    if (epilogue.bias != nullptr) add(epilogue.bias + chunk.column, values, chunk.columns);
    if (epilogue.residual != nullptr) add(epilogue.residual + offset, values, chunk.columns);
    activate(epilogue.activation, values, problem_.c + offset, chunk.columns);
  }

  static void add(const float* x, float* y, size_t count) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) store(y + i, load(y + i) + load(x + i));
    for (; i < count; ++i) y[i] += x[i];
  }

  const BlockGemm& problem_;
  const BlockWeights& weights_;
  bool tiled_;
  Groups groups_;
  size_t row_words_;
  size_t block_rows_;
  size_t blocks_;
  Scratch sums_;
  Scratch words_;
  Scratch found_;
  Scratch outliers_;
  Scratch outlier_counts_;
  float middle_[kPanelColumns];
};

}  // namespace

void block_gemm(const BlockGemm& problem, const BlockWeights& weights) {
  if (problem.m > 0 && weights.quants.columns > 0) BlockProduct(problem, weights).run();
}

}  // namespace weft::kernels
