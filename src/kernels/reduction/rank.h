#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/shape.h"

// Sorting and selection. Elements of float32, float64, int64 or uint64 become unsigned keys in the same order, so that
// one sort serves them all. NaN comes after everything else, and -0 equals 0.
namespace weft::kernels {

void make_keys(const void* values, DType dtype, uint64_t* keys, size_t count);

// Fills `order` with the rows of keys [rows, columns] in lexicographic order. Equal rows keep their order.
void sort_rows(const uint64_t* keys, size_t rows, size_t columns, uint32_t* order);

// The k largest or smallest along an axis, best first, with ties going to the lower index. Parallel.
void top_k(const void* source, DType dtype, AxisSplit split, size_t k, bool largest, void* values, int64_t* indices);

}  // namespace weft::kernels
