#pragma once

#include <cstddef>

// Products of one vector with a matrix that is not packed, because it is used only once. Each runs on the calling
// thread. The matrix has `rows` rows of `columns` floats, `stride` floats apart.
namespace weft::kernels {

// y[i] = matrix[i] . x
void dot_rows(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y);

// Several vectors and their results, each so many floats after the one before. Each result has the bits that its vector
// would get alone.
struct Vectors {
  size_t count;
  const float* x;
  size_t x_stride;
  float* y;
  size_t y_stride;
};

void dot_rows_with_each(const float* matrix, size_t stride, size_t rows, size_t columns, Vectors vectors);

// y[i] = |matrix[i] - x|^2
void square_distances(const float* matrix, size_t stride, size_t rows, size_t columns, const float* x, float* y);

// y += the sum of x[i] * matrix[i]
void add_rows(const float* matrix, size_t stride, size_t rows, size_t columns, Vectors vectors);

}  // namespace weft::kernels
