#pragma once

#include <cstddef>

// Products of one vector with a matrix that is not packed, because it is used only once. Each runs on the calling
// thread. The matrix has `rows` rows of `columns` floats, `stride` floats apart.
namespace weft::kernels {

// y[i] = matrix[i] . x
void dot_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y);

// y[i] = |matrix[i] - x|^2
void square_distances(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y);

// y += the sum of weights[i] * matrix[i]
void add_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* weights, float* y);

}  // namespace weft::kernels
