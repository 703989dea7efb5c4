#pragma once

#include <cstddef>
#include <cstdint>

// The form in which every quantised matrix is held. Its quantised values are unsigned and 2, 4 or 8 bits wide. Each
// column is cut into 32-bit words, lowest bits first, and the words of kPanelColumns columns are interleaved:
// words[panel][word][column]. So a vector holds four columns, and a shift and a mask turn it into pairs of int16.
namespace weft::kernels {

inline constexpr size_t kPanelColumns = 8;

constexpr size_t panel_count(size_t columns) { return (columns + kPanelColumns - 1) / kPanelColumns; }

struct PackedQuants {
  uint32_t* words = nullptr;
  size_t bits = 8;
  size_t depth = 0;  // Rows, padded to a multiple of 8 and to whole words.
  size_t columns = 0;

  size_t column_words() const { return depth / (32 / bits); }
  uint32_t* panel(size_t index) const { return words + index * column_words() * kPanelColumns; }
};

// A matrix with one quantised value to a byte. Element (k, n) is at k * k_stride + n * n_stride.
struct QuantLayout {
  size_t rows, k_stride, n_stride;
  bool is_signed;  // Signed quantised values are packed with half their range added.
};

// All of these are parallel. Padding is packed as zero.
void pack_quants(const uint8_t* source, const QuantLayout& layout, const PackedQuants& packed);
void unpack_quants(const PackedQuants& packed, const QuantLayout& layout, uint8_t* target);

// Interleaves columns that are already `length` consecutive words, or floats, into panels, and back.
void interleave_columns(const void* source, size_t columns, size_t length, void* panels);
void deinterleave_columns(const void* panels, size_t columns, size_t length, void* target);

}  // namespace weft::kernels
