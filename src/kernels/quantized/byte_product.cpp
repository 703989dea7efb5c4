#include "kernels/quantized/byte_product.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <span>

#include "core/checked.h"
#include "kernels/simd/processor.h"

namespace weft::kernels {
namespace {

using namespace simd;

// A step is four elements of each row and column. The two int16 in a lane each sum the products of two of them.
constexpr size_t kGroupSteps = 8;
// Rows are prepared a vector of each at a time.
constexpr size_t kVectorSteps = 4;
constexpr size_t kVectorElements = kTileRows * sizeof(u8x16);

// An outlier costs as much as bytes save on this many elements. Finding it costs as much as multiplying it by
// kFindingCost panels.
constexpr double kOutlierCost = 32;
constexpr double kFindingCost = 8;
// Rows may use up the allowance of this many later ones. So a block that has far too many outliers is given up early.
constexpr size_t kRowsAhead = 16;

// The most that the lengths of rows and columns may multiply to, over groups that are summed in int16.
constexpr uint32_t kMostBound = INT16_MAX;

// One group of a tile's rows, clamped to the window, and less its start.
struct alignas(16) RowGroup {
  uint32_t steps[kGroupSteps][kTileRows];
  uint32_t length;  // At least that of any vector of the elements that one int16 sums, less their zero point.
};

// One group of a panel's columns, as int8. A last one has only its offsets.
struct alignas(16) PanelGroup {
  // What the rows' zero point has added to the sums of all earlier groups, in int16 and in int32.
  uint32_t narrow_offsets[kPanelColumns];
  uint32_t wide_offsets[kPanelColumns];
  uint32_t steps[kGroupSteps][kPanelColumns];
  uint32_t length;
};

struct Outlier {
  uint32_t weight;  // Bytes from a panel's start to the int16 whose high byte is its first column's weight.
  uint32_t sum;     // The index of its row's first sum.
  uint32_t excess;  // An int16, and then a zero.
};

// The values that need no outlier. All are as unsigned bytes.
struct Window {
  explicit Window(const Patches& a)
      : flip(a.is_signed ? 128 : 0),
        start(static_cast<uint8_t>(std::clamp((a.zero ^ flip) - 64, 0, 128))),
        zero(static_cast<uint8_t>((a.zero ^ flip) - start)) {}

  uint8_t flip;  // Makes an element unsigned.
  uint8_t start;
  uint8_t zero;  // The zero point, from `start`.
};

// Adds the squares of half of each int8, rounded up, to the int16 that it falls in. A group's are at most 2^16.
WEFT_INLINE u16x8 add_squares(u16x8 squares, i8x16 v) {
  const auto halves = as<u32x4>(half_magnitudes(v));
  return __builtin_elementwise_add_sat(squares, dot_byte_pairs(halves, halves));
}

// At least the length of the longest vector. Its squares may have been cut short by one.
WEFT_INLINE uint32_t most_length(u16x8 squares) {
  squares = __builtin_elementwise_max(squares, __builtin_shufflevector(squares, squares, 4, 5, 6, 7, 0, 1, 2, 3));
  squares = __builtin_elementwise_max(squares, __builtin_shufflevector(squares, squares, 2, 3, 0, 1, 6, 7, 4, 5));
  return static_cast<uint32_t>(
      static_cast<int32_t>(2 * std::sqrt(static_cast<float>(std::max(squares[0], squares[1])))) + 1);
}

// Collects the outliers of one block of rows, and adds them to the rows' sums.
struct OutlierList {
  Outlier* next;
  const Outlier* limit;  // There is room for kVectorElements more past this.
  uint32_t* row_sums;
};

// `rows` is a tile's, and `first` the index of its first.
[[gnu::noinline]] void find_outliers(const uint8_t* rows, size_t pitch, size_t first, size_t step, const Window& window,
                                     OutlierList& list) {
  for (size_t row = 0; row < kTileRows; ++row) {
    const uint8_t* elements = rows + row * pitch + 4 * step;
    const u8x16 from_start = (load(elements) ^ window.flip) - window.start;
    for (uint32_t outside = sign_bits(as<i8x16>(from_start)); outside != 0; outside &= outside - 1) {
      const auto i = static_cast<size_t>(std::countr_zero(outside));
      const int value = (elements[i] ^ window.flip) - window.start;
      const int excess = value - std::clamp(value, 0, 127);
      const size_t at = step + i / 4;
      const size_t weight = at / kGroupSteps * sizeof(PanelGroup) + offsetof(PanelGroup, steps) +
                            at % kGroupSteps * sizeof(PanelGroup::steps[0]) + i % 4 - 1;
      *list.next++ = {static_cast<uint32_t>(weight), static_cast<uint32_t>((first + row) * kChunkColumns),
                      static_cast<uint16_t>(excess)};
      list.row_sums[first + row] += static_cast<uint32_t>(excess);
    }
  }
}

// Interleaves kTileRows rows, and notes the sum of each less its zero point. Returns false once the list is full.
[[gnu::noinline]] bool prepare_tile(const uint8_t* rows, size_t pitch, size_t first, const Window window,
                                    RowGroup* group, OutlierList& list) {
  const u8x16 flip = splat(window.flip);
  const u8x16 start = splat(window.start);
  const u8x16 zero = splat(window.zero);
  const u8x16 top = opaque_splat<uint8_t>(127);
  const u32x4 ones = opaque_splat(0x01010101U);
  const size_t steps = pitch / 4;
  uint32_t* const row_sums = list.row_sums + first;
  store(row_sums, u32x4{});
  for (size_t step = 0; step < steps; ++group) {
    u16x8 squares = {};
    u16x8 sums = {};
    const size_t end = std::min(step + kGroupSteps, steps);
    for (uint32_t* target = group->steps[0]; step < end; step += kVectorSteps, target += kVectorSteps * kTileRows) {
      f32x4 words[kTileRows];
      WEFT_UNROLL for (size_t i = 0; i < kTileRows; ++i) words[i] = load_as<f32x4>(rows + i * pitch + 4 * step);
      transpose4(words[0], words[1], words[2], words[3]);
      u8x16 outside = {};
      WEFT_UNROLL for (size_t i = 0; i < kVectorSteps; ++i) {
        const u8x16 v = as<u8x16>(words[i]) ^ flip;
        outside |= v - start;
        const u8x16 clamped = __builtin_elementwise_min(__builtin_elementwise_sub_sat(v, start), top);
        store(target + i * kTileRows, as<u32x4>(clamped));
        squares = add_squares(squares, as<i8x16>(clamped - zero));
        sums += dot_byte_pairs(as<u32x4>(clamped - zero), ones);
      }
      if (sign_bits(as<i8x16>(outside)) == 0) continue;
      find_outliers(rows, pitch, first, step, window, list);
      if (list.next > list.limit) return false;
    }
    group->length = most_length(squares);
    store(row_sums, load(row_sums) + as<u32x4>(add_pairs(as<u32x4>(sums))));
  }
  return true;
}

// `zero` is that of the window.
[[gnu::noinline]] void spread_bytes(const uint32_t* words, size_t steps, uint8_t zero, PanelGroup* group) {
  const u32x4 flip = opaque_splat(0x80808080U);
  const u32x4 ones = opaque_splat(0x01010101U);
  const u16x8 zeros = splat<uint16_t>(zero);
  u16x8 narrow_offsets[2] = {};
  u32x4 wide_offsets[2] = {};
  for (size_t first = 0;; first += kGroupSteps, ++group) {
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      store(group->narrow_offsets + 4 * half, as<u32x4>(narrow_offsets[half]));
      store(group->wide_offsets + 4 * half, wide_offsets[half]);
    }
    if (first >= steps) return;
    u16x8 squares[2] = {};
    u16x8 sums[2] = {};
    uint32_t* target = group->steps[0];
    const uint32_t* const end = words + std::min(kGroupSteps, steps - first) * kPanelColumns;
    for (; words != end; words += 2 * kPanelColumns, target += 2 * kPanelColumns) {
      pin(words);
      pin(target);
      WEFT_UNROLL for (size_t i = 0; i < 4; ++i) {
        const u32x4 weights = load(words + 4 * i) ^ flip;
        store(target + 4 * i, weights);
        squares[i % 2] = add_squares(squares[i % 2], as<i8x16>(weights));
        sums[i % 2] += dot_byte_pairs(weights, ones);
      }
    }
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      narrow_offsets[half] += sums[half] * zeros;
      wide_offsets[half] += dot_pairs(as<u32x4>(sums[half]), as<u32x4>(zeros));
    }
    group->length = most_length(__builtin_elementwise_max(squares[0], squares[1]));
  }
}

constexpr uint32_t kPairOfOnes = 0x00010001;

using TileSums = u32x4[kTileRows][2];

// The groups of a tile and a panel that are still to multiply.
struct Cursor {
  const RowGroup* rows;
  const PanelGroup* panel;
  int32_t steps;

  bool at_end() const { return steps <= 0; }
  // No int16 sum of the next group can be larger.
  uint32_t bound() const { return rows->length * panel->length; }
};

// Takes the next group, with sum = add(weights, elements, sum). The test for its end also keeps each step's loads
// beside their use (see `fence`).
template <class AddStep>
WEFT_INLINE void add_group(Cursor& at, TileSums& sums, AddStep add) {
  const uint32_t* b = at.panel->steps[0];
  pin(b);
  WEFT_UNROLL for (int32_t step = 0; step < int32_t{kGroupSteps}; ++step) {
    const u32x4 weights[2] = {load_in_order(b + step * kPanelColumns), load_in_order(b + step * kPanelColumns + 4)};
    WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
      const u32x4 x = load_splat_at(&at.rows->steps[step][row]);
      WEFT_UNROLL for (size_t half = 0; half < 2; ++half) pin(sums[row][half] = add(weights[half], x, sums[row][half]));
    }
    pin(at.steps);
    if (step + 1 < int32_t{kGroupSteps} && at.steps == step + 1) [[unlikely]]
      break;
  }
  pin(++at.rows);
  pin(++at.panel);
  at.steps -= int32_t{kGroupSteps};
}

// Adds finish(sum, half of the panel) to `target`, for each vector of a tile.
template <class Finish>
WEFT_INLINE void add_sums(const TileSums& sums, uint32_t* target, Finish finish) {
  pin(target);
  WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      uint32_t* place = target + row * kChunkColumns + 4 * half;
      store(place, load(place) + finish(sums[row][half], half));
    }
  }
}

// Takes the next group, and those after it that have bounds of at least `least_bound`.
template <class AddStep>
WEFT_INLINE void add_in_int32(Cursor& at, uint32_t least_bound, uint32_t* target, AddStep add) {
  const uint32_t* before = at.panel->wide_offsets;
  TileSums sums = {};
  do {
    add_group(at, sums, add);
  } while (!at.at_end() && at.bound() >= least_bound);
  const uint32_t* after = at.panel->wide_offsets;
  const u32x4 offsets[2] = {load(after) - load(before), load(after + 4) - load(before + 4)};
  add_sums(sums, target, [&](u32x4 sum, size_t half) { return sum - offsets[half]; });
}

// Takes the next group, and as many after it as are sure to fit.
WEFT_INLINE void add_in_int16(Cursor& at, uint32_t* target) {
  const u32x4 before[2] = {load(at.panel->narrow_offsets), load(at.panel->narrow_offsets + 4)};
  TileSums sums;
  WEFT_UNROLL for (auto& row : sums) { WEFT_UNROLL for (size_t half = 0; half < 2; ++half) row[half] = before[half]; }
  uint32_t bound = at.bound();
  do {
    add_group(at, sums,
              [](u32x4 weights, u32x4 x, u32x4 sum) { return add_halves(sum, as<u32x4>(dot_byte_pairs(weights, x))); });
    if (at.at_end()) break;
    bound += at.bound();
  } while (bound <= kMostBound);
  const u32x4 after[2] = {load(at.panel->narrow_offsets), load(at.panel->narrow_offsets + 4)};
  const u32x4 ones = load_splat(&kPairOfOnes);
  add_sums(sums, target, [&](u32x4 sum, size_t half) { return dot_pairs(subtract_halves(sum, after[half]), ones); });
}

// These two add the product of a tile and a panel to `target`.
[[gnu::noinline]] void multiply_tile_on_arm(const RowGroup* rows, const PanelGroup* panel, size_t steps,
                                            uint32_t* target) {
  Cursor at = {rows, panel, static_cast<int32_t>(steps)};
  add_in_int32(at, 0, target, add_byte_quads);
}

[[gnu::noinline]] void multiply_tile_on_x86(const RowGroup* rows, const PanelGroup* panel, size_t steps,
                                            uint32_t* target) {
  Cursor at = {rows, panel, static_cast<int32_t>(steps)};
  do {
    if (at.bound() <= kMostBound) {
      add_in_int16(at, target);
      continue;
    }
    // For add_byte_quads, V8 would make these ones again at each use.
    const u32x4 ones = load_splat(&kPairOfOnes);
    add_in_int32(at, kMostBound + 1, target, [=](u32x4 weights, u32x4 x, u32x4 sum) {
      return sum + dot_pairs(as<u32x4>(dot_byte_pairs(weights, x)), ones);
    });
  } while (!at.at_end());
}

// Starts the sums of `rows` rows, a multiple of kTileRows, by taking off the zero points of a panel's weights.
[[gnu::noinline]] void start_rows(const uint32_t* row_sums, size_t rows, const uint32_t* zeros, uint32_t* target) {
  // Against the packed weights, the spread ones are 128 lower.
  const u32x4 factors[2] = {128 - load(zeros), 128 - load(zeros + 4)};
  for (const uint32_t* end = row_sums + rows; row_sums != end; ++row_sums, target += kChunkColumns) {
    const u32x4 sum = load_splat(row_sums);
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) store(target + 4 * half, sum * factors[half]);
  }
}

[[gnu::noinline]] void add_outliers(std::span<const Outlier> outliers, const PanelGroup* panel, uint32_t* target) {
  for (const Outlier& outlier : outliers) {
    const std::byte* weights = reinterpret_cast<const std::byte*>(panel) + outlier.weight;
    uint32_t* sums = target + outlier.sum;
    const u32x4 excess = load_splat(&outlier.excess);
    WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
      const i16x8 high_bytes = load_as<i16x8>(weights + sizeof(i16x8) * half) >> 8;
      store(sums + 4 * half, load(sums + 4 * half) + dot_pairs(as<u32x4>(high_bytes), excess));
    }
  }
}

}  // namespace

ByteProduct::ByteProduct(const Patches& a, const PackedQuants& b, const ZeroPoints& zeros, size_t block_rows)
    : a_(a),
      b_(b),
      zeros_(zeros),
      steps_(b.column_words()),
      groups_(ceil_div(steps_, kGroupSteps)),
      pitch_(round_up(steps_, kVectorSteps) * 4),
      outliers_per_row_(static_cast<double>(pitch_) / kOutlierCost /
                        (1 + kFindingCost / static_cast<double>(panel_count(b.columns)))),
      copies_(Scratch::of<uint8_t>(int64_t{kTileRows} * pitch_ + kCopyOverrun)),
      tiles_(Scratch::of<RowGroup>(int64_t{1} * groups_ * (block_rows / kTileRows))),
      row_sums_(Scratch::of<uint32_t>(block_rows)),
      outliers_(Scratch::of<Outlier>(int64_t{1} * most_outliers(block_rows) + kVectorElements)),
      panel_(Scratch::of<PanelGroup>(int64_t{1} + groups_)) {}

size_t ByteProduct::most_outliers(size_t rows) const {
  return static_cast<size_t>(static_cast<double>(rows + kRowsAhead) * outliers_per_row_);
}

bool ByteProduct::prepare(const Chunk& chunk) {
  auto* const outliers = outliers_.get<Outlier>(chunk.thread);
  OutlierList list = {.next = outliers, .row_sums = row_sums_.get<uint32_t>(chunk.thread)};
  auto* const copies = copies_.get<uint8_t>(chunk.thread);
  auto* tile = tiles_.get<RowGroup>(chunk.thread);
  for (size_t row = 0; row < chunk.rows; row += kTileRows, tile += groups_) {
    copy_rows(a_, chunk.row + row, kTileRows, pitch_, copies);
    list.limit = outliers + most_outliers(row);
    if (!prepare_tile(copies, pitch_, row, Window(a_), tile, list)) return false;
  }
  outlier_counts_[chunk.thread] = static_cast<size_t>(list.next - outliers);
  return true;
}

void ByteProduct::multiply(const Chunk& chunk, uint32_t* sums) const {
  const auto multiply_tile = tuned_for == Processor::kArm ? multiply_tile_on_arm : multiply_tile_on_x86;
  auto* const panel = panel_.get<PanelGroup>(chunk.thread);
  const size_t rows = round_up(chunk.rows, kTileRows);
  for (size_t column = chunk.column; column < chunk.column + chunk.columns; column += kPanelColumns) {
    uint32_t* const target = sums + (column - chunk.column);
    spread_bytes(b_.panel(column / kPanelColumns), steps_, Window(a_).zero, panel);
    start_rows(row_sums_.get<uint32_t>(chunk.thread), rows, zeros_.of_panel(column, b_.columns).data(), target);
    const auto* tile = tiles_.get<RowGroup>(chunk.thread);
    for (size_t row = 0; row < rows; row += kTileRows, tile += groups_) {
      multiply_tile(tile, panel, steps_, target + row * kChunkColumns);
    }
    add_outliers({outliers_.get<Outlier>(chunk.thread), outlier_counts_[chunk.thread]}, panel, target);
  }
}

}  // namespace weft::kernels
