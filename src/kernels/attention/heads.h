#pragma once

#include <cstddef>

namespace weft::kernels {

// An array of shape [batch, heads, rows, columns], in any layout. Strides count elements, and are zero along an axis
// that is broadcast.
struct Heads {
  void* data = nullptr;
  size_t batch_stride = 0, head_stride = 0, row_stride = 0, column_stride = 1;

  template <class T = float>
  T* row(size_t batch, size_t head, size_t index) const {
    return static_cast<T*>(data) + (batch * batch_stride + head * head_stride + index * row_stride);
  }
};

}  // namespace weft::kernels
