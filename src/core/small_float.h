#pragma once

#include <cstdint>

#include "core/convert.h"

// The floating-point types narrower than float32, as bits.
namespace weft {

float decode_small_float(DType dtype, uint32_t bits);
uint32_t encode_small_float(DType dtype, double value, ConvertOptions options);

}  // namespace weft
