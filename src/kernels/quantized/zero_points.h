#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/quantized/integer_output.h"
#include "kernels/quantized/packed_quants.h"

namespace weft::kernels {

// The zero points of a matrix of bytes, which have its signedness.
struct ZeroPoints {
  PerColumn<uint8_t> bytes;
  bool is_signed;

  // Those of the panel that starts at `first`, as the quantised values are packed. The last of `columns` repeats.
  std::array<uint32_t, kPanelColumns> of_panel(size_t first, size_t columns) const {
    std::array<uint32_t, kPanelColumns> zeros;
    for (size_t i = 0; i < kPanelColumns; ++i) {
      zeros[i] = bytes.at(std::min(first + i, columns - 1)) ^ (is_signed ? 128U : 0U);
    }
    return zeros;
  }
};

}  // namespace weft::kernels
