#pragma once

#include <cstdint>

#include "kernels/ggml/types.h"
#include "kernels/quantized/rounding.h"

namespace weft::kernels {

// These are for Q4_0, Q5_0 and Q8_0.
constexpr Grid grid_of(const GgmlType& type) {
  return {.bits = type.bits(), .block = kGgmlGroup, .has_half_scales = true};
}

// Writes a matrix on that grid as the rows of a file. Parallel.
void store_ggml(const RoundedMatrix& matrix, const GgmlType& type, uint8_t* rows);

}  // namespace weft::kernels
