#pragma once

#include <cstddef>

// Softmax in float32. Each function runs on the calling thread, and `x` and `y` may be the same. A line that holds a
// NaN, or nothing but minus infinity, becomes all NaN.
namespace weft::kernels {

void softmax_row(const float* x, float* y, size_t n);
void log_softmax_row(const float* x, float* y, size_t n);

// Normalises each of `columns` adjacent columns over `rows` rows that lie `stride` floats apart.
void softmax_columns(const float* x, float* y, size_t rows, size_t columns, size_t stride, bool logarithm);

// The steps of softmax_row, for callers that scale later or merge blocks.
// The largest element, ignoring NaN. Minus infinity if there is none.
float row_max(const float* x, size_t n);
// y = exp(x - shift), where no element exceeds `shift`. Returns the sum.
float exp_and_sum(const float* x, float* y, size_t n, float shift);

}  // namespace weft::kernels
