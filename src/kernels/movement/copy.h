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

// Copies `rows` runs of `bytes` each, with strides in bytes. Parallel, unless called from a parallel body.
void copy_rows(const void* source, size_t source_stride, void* target, size_t target_stride, size_t rows, size_t bytes);

// memcpy on the calling thread. WebAssembly's own calls out of the module, and is slow on shared memory.
void copy_bytes(const void* source, void* target, size_t bytes);

// Writes one element `count` times. Parallel, unless called from a parallel body.
void fill(void* target, const void* element, size_t count, size_t width);

}  // namespace weft::kernels
