#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ggml/types.h"

namespace weft::kernels {

// Rounds `count` groups of floats to stored blocks of Q8_0 or Q4_0. A group that is not all finite, or too large for a
// float16 scale, gets a scale that is not finite. Parallel.
void quantize_ggml(const float* x, size_t count, const GgmlType& type, uint8_t* blocks);

}  // namespace weft::kernels
