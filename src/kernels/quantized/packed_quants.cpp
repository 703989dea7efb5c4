#include "kernels/quantized/packed_quants.h"

#include <algorithm>
#include <cstring>

#include "core/parallel.h"
#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

using namespace simd;

size_t columns_in_panel(size_t panel, size_t columns) {
  return std::min(kPanelColumns, columns - panel * kPanelColumns);
}

// The index of a column's first word. Its others follow every kPanelColumns.
size_t column_start(size_t column, size_t length) {
  return column / kPanelColumns * kPanelColumns * length + column % kPanelColumns;
}

// Packs the leading rows of a full panel of row-major bytes, four at a time. Returns how many it did.
size_t pack_byte_rows(const uint8_t* source, const QuantLayout& layout, uint32_t* words) {
  const uint32_t flip = layout.is_signed ? 0x80808080 : 0;
  const size_t stride = layout.k_stride;
  const size_t rows = layout.rows / 4 * 4;
  for (size_t k = 0; k < rows; k += 4, words += kPanelColumns) {
    const uint8_t* row = source + k * stride;
    const auto first = as<i16x8>(load_widened(row) | load_widened(row + stride) << 8);
    const auto second = as<i16x8>(load_widened(row + 2 * stride) | load_widened(row + 3 * stride) << 8);
    store(words, as<u32x4>(zip_low(first, second)) ^ flip);
    store(words + 4, as<u32x4>(zip_high(first, second)) ^ flip);
  }
  return rows;
}

[[gnu::noinline]] void pack_panel(const uint8_t* source, const QuantLayout& layout, size_t columns, size_t bits,
                                  uint32_t* words) {
  const bool by_rows = bits == 8 && layout.n_stride == 1 && columns == kPanelColumns;
  const size_t first = by_rows ? pack_byte_rows(source, layout, words) : 0;
  const uint32_t mask = (1U << bits) - 1;
  const uint32_t flip = layout.is_signed ? 1U << (bits - 1) : 0;
  for (size_t k = first; k < layout.rows; ++k) {
    uint32_t* row = words + k * bits / 32 * kPanelColumns;
    for (size_t n = 0; n < columns; ++n) {
      row[n] |= ((source[k * layout.k_stride + n * layout.n_stride] ^ flip) & mask) << (k * bits % 32);
    }
  }
}

}  // namespace

void pack_quants(const uint8_t* source, const QuantLayout& layout, const PackedQuants& packed) {
  if (packed.depth == 0) return;
  parallel_for(panel_count(packed.columns), packed.depth * kPanelColumns, [&](size_t begin, size_t end) {
    for (size_t panel = begin; panel < end; ++panel) {
      std::memset(packed.panel(panel), 0, packed.column_words() * kPanelColumns * sizeof(uint32_t));
      pack_panel(source + panel * kPanelColumns * layout.n_stride, layout, columns_in_panel(panel, packed.columns),
                 packed.bits, packed.panel(panel));
    }
  });
}

void unpack_quants(const PackedQuants& packed, const QuantLayout& layout, uint8_t* target) {
  const uint32_t mask = (1U << packed.bits) - 1;
  const uint32_t offset = layout.is_signed ? 1U << (packed.bits - 1) : 0;
  parallel_for(packed.columns, layout.rows, [&](size_t begin, size_t end) {
    for (size_t n = begin; n < end; ++n) {
      const size_t start = column_start(n, packed.column_words());
      for (size_t k = 0; k < layout.rows; ++k) {
        const uint32_t word = packed.words[start + k * packed.bits / 32 * kPanelColumns];
        target[k * layout.k_stride + n * layout.n_stride] =
            static_cast<uint8_t>((word >> (k * packed.bits % 32) & mask) - offset);
      }
    }
  });
}

void interleave_columns(const void* source, size_t columns, size_t length, void* panels) {
  parallel_for(panel_count(columns) * kPanelColumns, length, [=](size_t begin, size_t end) {
    for (size_t n = begin; n < end; ++n) {
      for (size_t i = 0; i < length; ++i) {
        uint32_t word = 0;
        if (n < columns) std::memcpy(&word, static_cast<const char*>(source) + (n * length + i) * 4, 4);
        std::memcpy(static_cast<char*>(panels) + (column_start(n, length) + i * kPanelColumns) * 4, &word, 4);
      }
    }
  });
}

void deinterleave_columns(const void* panels, size_t columns, size_t length, void* target) {
  parallel_for(columns, length, [=](size_t begin, size_t end) {
    for (size_t n = begin; n < end; ++n) {
      for (size_t i = 0; i < length; ++i) {
        std::memcpy(static_cast<char*>(target) + (n * length + i) * 4,
                    static_cast<const char*>(panels) + (column_start(n, length) + i * kPanelColumns) * 4, 4);
      }
    }
  });
}

}  // namespace weft::kernels
