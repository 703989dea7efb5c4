#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::kernels {

// Copies a box of `sizes` elements, each `width` bytes (1, 2, 4 or 8), between two layouts with strides in elements.
// Source strides may be zero or negative. This is Transpose, Slice, Expand, Concat and Pad. Parallel, unless called
// from a parallel body.
void copy_strided(const void* source, std::span<const int64_t> source_strides, void* target,
                  std::span<const int64_t> target_strides, std::span<const int64_t> sizes, size_t width);

// target[b][j][i] = source[b][i][j] for dense [batch, rows, columns]. Parallel, unless called from a parallel body.
void transpose(const void* source, void* target, size_t batch, size_t rows, size_t columns, size_t width);

// Writes one element `count` times.
void fill(void* target, const void* element, size_t count, size_t width);

}  // namespace weft::kernels
