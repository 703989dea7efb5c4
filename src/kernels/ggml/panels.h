#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ggml/types.h"
#include "kernels/quantized/packed_quants.h"

// The form in which a matrix of a ggml type is held. It has the file's bits, moved, and takes at most 4% more.
// Each stored row is a column of the product, and kPanelColumns of them make a panel, which is a series of blocks:
//
//   block   a cell of scales, a cell of minimums if the type has them, and the groups
//   group   a cell of factors if the type has them, the words of the low bits, and those of the high bits
//   cell    16 bits for each column: word i has column i in its low half, and column i + 4 in its high half
//   words   [word][column]. A step is four neighbouring values, one in each byte of a word. A word holds as many steps
//           as fit, the first in the lowest bits of its bytes
//
// Values and factors are unsigned: half their range is added to the signed ones.
namespace weft::kernels {

inline constexpr size_t kCellWords = kPanelColumns / 2;
inline constexpr size_t kGroupSteps = kGgmlGroup / 4;

constexpr size_t header_words(const GgmlType& type) { return type.has_minimum ? 2 * kCellWords : kCellWords; }
constexpr size_t factor_words(const GgmlType& type) { return type.factors == GgmlFactors::kNone ? 0 : kCellWords; }
constexpr size_t group_words(const GgmlType& type) {
  return factor_words(type) + (type.low.bits + type.high.bits) * kPanelColumns;
}
constexpr size_t block_words(const GgmlType& type) { return header_words(type) + type.groups() * group_words(type); }

// Where a step lies among the words of `bits` bits for each value.
constexpr size_t word_of_step(size_t step, size_t bits) { return step * bits / 8 * kPanelColumns; }
constexpr size_t shift_of_step(size_t step, size_t bits) { return step * bits % 8; }

struct GgmlMatrix {
  const GgmlType* type = nullptr;
  size_t columns = 0;
  size_t blocks = 0;  // In each column.
  uint32_t* words = nullptr;

  size_t depth() const { return blocks * type->block_size(); }
  size_t panel_words() const { return blocks * block_words(*type); }
  uint32_t* panel(size_t index) const { return words + index * panel_words(); }
};

// Whether every scale and minimum of `count` stored blocks is finite, as the kernels need.
bool has_finite_scales(const GgmlType& type, const uint8_t* blocks, size_t count);

// From the rows as a file has them, and back. Both are parallel.
void pack_ggml(const uint8_t* rows, const GgmlMatrix& matrix);
void unpack_ggml(const GgmlMatrix& matrix, uint8_t* rows);

// One span of a column. Each weight is quant * scale + minimum.
struct GgmlSpan {
  int8_t quants[kGgmlGroup];
  float scale, minimum;
};
GgmlSpan read_span(const GgmlMatrix& matrix, size_t column, size_t span);
// All of its weights.
void read_column(const GgmlMatrix& matrix, size_t column, float* weights);

}  // namespace weft::kernels
