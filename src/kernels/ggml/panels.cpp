#include "kernels/ggml/panels.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "core/parallel.h"
#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

constexpr uint32_t kEachByte = 0x01010101;

constexpr uint32_t low_mask(size_t bits) { return (1U << bits) - 1; }

// Bits that go from a stored block to a panel's first column, or back.
struct Move {
  uint32_t stored_byte, stored_shift;
  uint32_t word, shift;
  uint32_t mask;
  uint32_t flip;  // Makes signed numbers unsigned.
};

// All the moves of one block. The same list packs and unpacks, so the two cannot disagree.
class BlockMoves {
 public:
  [[clang::minsize]] explicit BlockMoves(const GgmlType& type) : type_(type) {
    add(cells_, 8 * type.scale_offset, 0, 0, low_mask(16));
    if (type.has_minimum) add(cells_, 8 * type.scale_offset + 16, kCellWords, 0, low_mask(16));
    for (size_t group = 0; group < type.groups(); ++group) {
      const size_t start = header_words(type) + group * group_words(type);
      add_factors(group, start);
      add_plane(type.low, group, start + factor_words(type));
      add_plane(type.high, group, start + factor_words(type) + type.low.bits * kPanelColumns);
    }
  }

  [[gnu::noinline]] void pack(const uint8_t* stored, size_t column, uint32_t* block) const {
    const auto take = [=](const Move& move) {
      return (((word_at(stored + move.stored_byte) >> move.stored_shift) & move.mask) ^ move.flip) << move.shift;
    };
    for (const Move& move : cells_) block[move.word + column % kCellWords] |= take(move) << column / kCellWords * 16;
    for (const Move& move : values_) block[move.word + column] |= take(move);
  }

  [[gnu::noinline]] void unpack(const uint32_t* block, size_t column, uint8_t* stored) const {
    const auto put = [=](const Move& move, uint32_t word) {
      const uint32_t bits = (((word >> move.shift) & move.mask) ^ move.flip) << move.stored_shift;
      const uint32_t merged = word_at(stored + move.stored_byte) | bits;
      std::memcpy(stored + move.stored_byte, &merged, sizeof merged);
    };
    for (const Move& move : cells_) put(move, block[move.word + column % kCellWords] >> column / kCellWords * 16);
    for (const Move& move : values_) put(move, block[move.word + column]);
  }

 private:
  static uint32_t word_at(const uint8_t* bytes) {
    uint32_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  [[clang::minsize, gnu::noinline]] void add(std::vector<Move>& moves, size_t stored_bit, size_t word, size_t shift,
                                             uint32_t mask, uint32_t flip = 0) const {
    // The four bytes that are read must lie within the block.
    const size_t byte = std::min(stored_bit / 8, type_.block_bytes - 4);
    moves.push_back({static_cast<uint32_t>(byte), static_cast<uint32_t>(stored_bit - 8 * byte),
                     static_cast<uint32_t>(word), static_cast<uint32_t>(shift), mask, flip});
  }

  [[clang::minsize]] void add_plane(const BitPlane& plane, size_t group, size_t start) {
    if (plane.bits == 0) return;
    const uint32_t flip = type_.coding == GgmlCoding::kSigned ? 0x80 * kEachByte : 0;
    for (size_t step = 0; step < kGroupSteps; ++step) {
      const size_t first = group * kGgmlGroup + 4 * step;
      const size_t word = start + word_of_step(step, plane.bits);
      const size_t shift = shift_of_step(step, plane.bits);
      if (plane.width >= 4) {
        add(values_, plane.first_bit(first), word, shift, low_mask(plane.bits) * kEachByte, flip);
        continue;
      }
      for (size_t i = 0; i < 4; ++i)
        add(values_, plane.first_bit(first + i), word, shift + 8 * i, low_mask(plane.bits));
    }
  }

  [[clang::minsize]] void add_factors(size_t group, size_t cell) {
    const BitPlane& low = type_.low_factors;
    const BitPlane& high = type_.high_factors;
    for (size_t i = 0; i < 2 && type_.factors != GgmlFactors::kNone; ++i) {
      if (type_.factors != GgmlFactors::kScaleAndMinimum) {
        const bool is_signed = type_.factors == GgmlFactors::kTwoScales && low.bits == 8;
        add(cells_, low.first_bit(2 * group + i), cell, 8 * i, low_mask(low.bits), is_signed ? 0x80 : 0);
        if (high.bits > 0) add(cells_, high.first_bit(2 * group + i), cell, 8 * i + low.bits, low_mask(high.bits));
        continue;
      }
      // Four bytes have the first four scales, and four the minimums. Their two spare bits are the top of the other
      // four of each, whose low bits share the last four bytes.
      const size_t own_byte = 8 * (low.offset + 4 * i + group % 4);
      if (group < 4) {
        add(cells_, own_byte, cell, 8 * i, low_mask(6));
      } else {
        add(cells_, 8 * (low.offset + 4 + group) + 4 * i, cell, 8 * i, low_mask(4));
        add(cells_, own_byte + 6, cell, 8 * i + 4, low_mask(2));
      }
    }
  }

  const GgmlType& type_;
  std::vector<Move> cells_, values_;
};

// Calls visit(the block in the panel, the column in the panel, the offset of the stored block) for one panel.
template <class Visit>
void for_each_block(const GgmlMatrix& matrix, size_t panel, Visit visit) {
  const size_t first = panel * kPanelColumns;
  const size_t words = block_words(*matrix.type);
  for (size_t column = first; column < std::min(first + kPanelColumns, matrix.columns); ++column) {
    uint32_t* block = matrix.panel(panel);
    for (size_t i = 0; i < matrix.blocks; ++i, block += words) {
      visit(block, column - first, (column * matrix.blocks + i) * matrix.type->block_bytes);
    }
  }
}

}  // namespace

bool has_finite_scales(const GgmlType& type, const uint8_t* blocks, size_t count) {
  constexpr uint8_t kExponent = 0x7c;
  const auto is_finite = [](const uint8_t* half) { return (half[1] & kExponent) != kExponent; };
  for (; count > 0; --count, blocks += type.block_bytes) {
    const uint8_t* scale = blocks + type.scale_offset;
    if (!is_finite(scale) || (type.has_minimum && !is_finite(scale + 2))) return false;
  }
  return true;
}

void pack_ggml(const uint8_t* rows, const GgmlMatrix& matrix) {
  const BlockMoves moves(*matrix.type);
  parallel_for(panel_count(matrix.columns), matrix.depth() * kPanelColumns, [&](size_t begin, size_t end) {
    for (size_t panel = begin; panel < end; ++panel) {
      std::fill_n(matrix.panel(panel), matrix.panel_words(), 0);
      for_each_block(matrix, panel,
                     [&](uint32_t* block, size_t column, size_t offset) { moves.pack(rows + offset, column, block); });
    }
  });
}

void unpack_ggml(const GgmlMatrix& matrix, uint8_t* rows) {
  const BlockMoves moves(*matrix.type);
  std::fill_n(rows, matrix.columns * matrix.blocks * matrix.type->block_bytes, 0);
  parallel_for(panel_count(matrix.columns), matrix.depth() * kPanelColumns, [&](size_t begin, size_t end) {
    for (size_t panel = begin; panel < end; ++panel) {
      for_each_block(matrix, panel, [&](uint32_t* block, size_t column, size_t offset) {
        moves.unpack(block, column, rows + offset);
      });
    }
  });
}

GgmlSpan read_span(const GgmlMatrix& matrix, size_t column, size_t span) {
  const GgmlType& type = *matrix.type;
  const size_t first = span * type.span_size();
  const uint32_t* block = matrix.panel(column / kPanelColumns) + first / type.block_size() * block_words(type);
  const uint32_t* group = block + header_words(type) + first % type.block_size() / kGgmlGroup * group_words(type);
  column %= kPanelColumns;
  const auto cell = [=](const uint32_t* words) {
    return (words[column % kCellWords] >> column / kCellWords * 16) & low_mask(16);
  };

  // A finite float16, moved into a float32's fields, is 2^112 times too small.
  const auto half = [&](const uint32_t* words) {
    return std::bit_cast<float>((cell(words) & 0x8000) << 16 | (cell(words) & 0x7fff) << 13) * 0x1p112F;
  };

  GgmlSpan result = {.scale = half(block), .minimum = type.has_minimum ? half(block + kCellWords) : 0};
  const uint32_t own_byte = (cell(group) >> span % 2 * 8) & low_mask(8);
  if (type.factors == GgmlFactors::kTwoScales) {
    result.scale *= static_cast<float>(static_cast<int32_t>(own_byte) - type.middle_factor());
  } else if (type.factors != GgmlFactors::kNone) {
    const bool is_whole = type.factors == GgmlFactors::kScaleAndMinimum;
    result.scale *= static_cast<float>(is_whole ? cell(group) & low_mask(8) : own_byte & low_mask(4));
    result.minimum *= -static_cast<float>(is_whole ? cell(group) >> 8 : own_byte >> 4);
  }

  const uint32_t* low = group + factor_words(type) + column;
  // The four values of a step.
  const auto field = [](const uint32_t* words, size_t step, size_t bits) {
    return words[word_of_step(step, bits)] >> shift_of_step(step, bits) & low_mask(bits) * 0x01010101U;
  };
  for (size_t i = 0; i < type.span_size(); i += 16) {
    simd::u32x4 values = {};
    WEFT_UNROLL for (size_t lane = 0; lane < 4; ++lane) {
      const size_t step = (first % kGgmlGroup + i) / 4 + lane;
      uint32_t four = field(low, step, type.low.bits);
      if (type.high.bits > 0) four |= field(low + type.low.bits * kPanelColumns, step, type.high.bits) << type.low.bits;
      values[lane] = four;
    }
    const auto middle = static_cast<uint8_t>(type.has_minimum ? 0 : type.middle());
    const simd::u8x16 quants =
        type.coding == GgmlCoding::kCodebook
            ? simd::as<simd::u8x16>(simd::look_up_bytes(simd::load_as<simd::u32x4>(kGgmlCodebook), values))
            : simd::as<simd::u8x16>(values) - middle;
    std::memcpy(result.quants + i, &quants, sizeof quants);
  }
  return result;
}

void read_column(const GgmlMatrix& matrix, size_t column, float* weights) {
  using namespace simd;
  const size_t span_size = matrix.type->span_size();
  for (size_t index = 0; index < matrix.depth() / span_size; ++index) {
    const GgmlSpan span = read_span(matrix, column, index);
    for (size_t i = 0; i < span_size; i += 8, weights += 8) {
      const i16x8 quants = __builtin_convertvector((load_as<Vector<int8_t, 8>>(span.quants + i)), i16x8);
      store(weights, to_float(widen_low(quants)) * span.scale + span.minimum);
      store(weights + 4, to_float(widen_high(quants)) * span.scale + span.minimum);
    }
  }
}

}  // namespace weft::kernels
