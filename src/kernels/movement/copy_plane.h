#pragma once

#include <cstddef>

// The two-dimensional loops under copy_strided.
namespace weft::kernels {

// Strides are in bytes. They are unsigned and wrap, since with 32 bits no signed type spans the largest tensor.
struct CopyAxis {
  size_t size, source, target;
};

struct Plane {
  const std::byte* source;
  std::byte* target;
  CopyAxis rows, columns;
  size_t width;
};

using PlaneLoop = void (*)(const Plane&);

template <class Byte>
Byte* advance(Byte* pointer, size_t wrapping_offset) {
  return pointer + static_cast<ptrdiff_t>(wrapping_offset);
}

// Any strides, one element at a time.
void copy_elements(const Plane& plane);

// The fastest loop for a plane whose source is dense from row to row, and whose target from column to column. It also
// serves for any part of the plane that keeps a side of up to four whole.
PlaneLoop transposing_loop(const Plane& plane);

}  // namespace weft::kernels
