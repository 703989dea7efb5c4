#pragma once

#include <cstddef>
#include <cstdint>

// Rounds the rows of floats that block_gemm multiplies.
namespace weft::kernels {

inline constexpr size_t kMaxGroup = 32;

// What the elements of a row are rounded to. Bytes serve only 4-bit weights, whose nibbles are cheaper to unpack into
// bytes than into int16.
enum class Digits : uint8_t {
  kInt16,
  kInt8,
  kTwoBytes,  // An int16 as 256 * high + low, both signed. Each eight elements have two steps of low, then two of high.
};

// A row becomes groups of words. Each has the steps of `group` elements (see kernels/quantized/integer_tiles.h), a word
// for finish_tile, and two floats: the scale of the integers, and their negated sum times that scale.
struct RowFormat {
  size_t group;  // kMaxGroup, or half that.
  size_t bits;   // Of the weights, which decides the order of the elements.
  Digits digits;

  size_t steps() const { return group / (digits == Digits::kInt8 ? 4 : 2); }
  size_t group_words() const { return steps() + 3; }
};

// An element that was left out of its group.
struct Outlier {
  uint32_t index;
  float value;
};

// Writes the groups that cover `k` elements, and returns how many it left out, which may be all of them. Those are the
// ones above `outlier_ratio` times the mean magnitude of the row, those that dwarf a good part of it, and any that is
// not finite.
size_t round_row(const float* row, size_t k, const RowFormat& format, float outlier_ratio, uint32_t* groups,
                 Outlier* outliers);

}  // namespace weft::kernels
