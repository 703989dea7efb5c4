#pragma once

#include <cstddef>

#include "kernels/ggml/panels.h"

namespace weft::kernels {

// C = A * weights + bias, where A has `m` rows and the bias may be null. Both matrices are dense. Parallel.
//
// Each span of A is rounded relative to its largest value: to 8 bits, as llama.cpp does, or to 16 where bytes would be
// no faster. A row of C has the same bits however many rows are multiplied with it.
void ggml_product(size_t m, const float* a, const GgmlMatrix& weights, const float* bias, float* c);

}  // namespace weft::kernels
