#pragma once

#include <cstddef>
#include <span>

#include "core/function_ref.h"
#include "core/tensor.h"

// Rearranging whole tensors. Each result is a view if it is one contiguous run of its source, and owns its text if it
// is a copy of strings.
namespace weft {

// The box of `sizes` that starts at element `first` and steps by `strides`, under `shape`, which has as many elements.
Tensor read_box(const Tensor& x, size_t first, std::span<const int64_t> sizes, std::span<const int64_t> strides,
                const Shape& shape);

// Axis i of the result is axis perm[i] of `x`.
Tensor permute(const Tensor& x, const Shape& perm);

// The same elements with axis `from` at `to`, and the others in their order.
Tensor move_axis(const Tensor& x, size_t from, size_t to);

// `x` repeated to a shape that it broadcasts to.
Tensor expand(const Tensor& x, const Shape& shape);

// Elements [start, start + length) along one axis.
Tensor slice_axis(const Tensor& x, size_t axis, Dim start, Dim length);

// One element along an axis, without that axis.
Tensor select_axis(const Tensor& x, size_t axis, Dim index);

// The shape of `a` and `b` joined along an axis, from whatever is known. Rejects shapes that cannot be joined.
Shape concatenated_shape(const Shape& a, const Shape& b, int64_t axis);

// Rejects tensors that differ in dtype or, if `in_shape`, in shape.
void require_alike(const Tensor& a, const Tensor& b, bool in_shape);

// Joins `count` tensors, at least one, into `shape` along `axis`. The parts may lack that axis if they are one thick.
Tensor concatenate(size_t count, FunctionRef<const Tensor&(size_t)> part, const Shape& shape, size_t axis);

// Gives `target` the elements of `source`, unless it took over its memory.
void copy_unless_shared(const Tensor& source, Tensor& target);

}  // namespace weft
