#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/context.h"

// What the gathering and scattering operators share: their indices, checked and turned into row numbers.
namespace weft {

// Each of these is a uint32 tensor, and rejects an index that is out of range.

// `count` tuples that index axes [first, last) of `data`, as positions among the rows of those axes.
Tensor row_positions(const Tensor& indices, size_t count, const Shape& data, size_t first, size_t last);

// The elements of `data` that GatherElements reads and ScatterElements writes.
Tensor element_positions(const Tensor& indices, const Shape& data, size_t axis);

// The type in which kernels compare and reduce elements of a numeric type: float32, float64, int64 or uint64.
DType arithmetic_type(DType dtype);

// Checks the indices of those two operators, which are that input, against the shape of their data.
void check_element_indices(const InferContext& ctx, size_t input, const Shape& data, int64_t given_axis);

// The shape of what tuples in input 1 select from input 0, as in GatherND and ScatterND.
Shape tuple_selection_shape(const InferContext& ctx, int64_t batch_axes);

}  // namespace weft
