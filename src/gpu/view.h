#pragma once

#include <memory>

#include "core/value.h"
#include "gpu/memory.h"
#include "kernels/ggml/types.h"

namespace weft::gpu {

inline constexpr TypeSet kRealTypes = kHalfTypes | types(DType::kFloat32);
inline constexpr TypeSet kSmallIntegerTypes =
    kTinyIntegerTypes | types(DType::kInt8, DType::kUint8, DType::kInt16, DType::kUint16);
// Shaders compute in float32, so these are the types that they can give: it holds each of their values exactly.
inline constexpr TypeSet kExactTypes = kRealTypes | kSmallIntegerTypes | types(DType::kBool);

// A tensor on the device. Transposing, slicing and broadcasting only change its strides.
struct View {
  std::shared_ptr<Allocation> memory;
  // What the buffer holds, with narrow types packed. Whatever a shader computes is float32, whichever type it stands
  // for, except a KV cache of float16. A weight may be held in a narrower type than its own if that loses nothing.
  DType stored = DType::kFloat32;
  Shape shape, strides;
  Dim offset = 0;
  // If set, this stands for the bytes of a matrix of that type, and the buffer holds its panels.
  const kernels::GgmlType* ggml_type = nullptr;

  explicit operator bool() const { return memory != nullptr; }
  size_t rank() const { return shape.rank(); }
  bool is_dense() const;

  // Axis i of the result is axis order[i].
  View permuted(const Shape& order) const;
  View with_axis_moved(size_t from, size_t to) const;
  // Elements [start, start + length) along one axis.
  View sliced(size_t axis, Dim start, Dim length) const;
  // Repeated to a shape that it broadcasts to.
  View expanded(const Shape& target) const;
  // The same elements under another shape, or no view if no strides give that.
  View reshaped(const Shape& target) const;
};

// The view that a value on the device holds. Null for any other value.
const View* view_of(const Value& value);
Value value_of(const View& view, DType dtype);

}  // namespace weft::gpu
