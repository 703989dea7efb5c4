#include "ops/movement/strided.h"

#include "kernels/movement/copy.h"
#include "ops/context.h"
#include "ops/movement/int_list.h"

namespace weft {

Tensor read_box(const Tensor& x, size_t first, std::span<const int64_t> sizes, std::span<const int64_t> strides,
                const Shape& shape) {
  if (shape.product() == 0) return {x.dtype(), shape};
  int64_t dense[2 * kMaxRank];
  int64_t count = 1;
  bool contiguous = true;
  for (size_t i = sizes.size(); i-- > 0;) {
    dense[i] = count;
    contiguous = contiguous && (sizes[i] == 1 || strides[i] == count);
    count *= sizes[i];
  }
  if (contiguous) return x.view(shape, first);
  Tensor y(x.dtype(), shape);
  const size_t width = width_of(x.dtype());
  kernels::copy_strided(x.data() + first * width, strides, y.data(), {dense, sizes.size()}, sizes, width);
  y.own_strings();
  return y;
}

Tensor permute(const Tensor& x, const Shape& perm) {
  const Shape dense = x.shape().strides();
  Shape shape;
  Shape strides;
  for (const Dim axis : perm) {
    shape.push_back(x.shape().dim(axis));
    strides.push_back(dense.dim(axis));
  }
  return read_box(x, 0, shape.dims(), strides.dims(), shape);
}

Tensor move_axis(const Tensor& x, size_t from, size_t to) {
  Shape perm = first_axes(x.rank());
  perm.erase(from);
  perm.insert(to, static_cast<Dim>(from));
  return permute(x, perm);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  return read_box(x, 0, shape.dims(), broadcast_strides(x.shape(), shape).dims(), shape);
}

Tensor slice_axis(const Tensor& x, size_t axis, Dim start, Dim length) {
  const Shape strides = x.shape().strides();
  Shape shape = x.shape();
  shape[axis] = length;
  return read_box(x, static_cast<size_t>(start * strides[axis]), shape.dims(), strides.dims(), shape);
}

Tensor select_axis(const Tensor& x, size_t axis, Dim index) {
  Shape shape = x.shape();
  shape.erase(axis);
  return slice_axis(x, axis, index, 1).view(shape);
}

Shape concatenated_shape(const Shape& a, const Shape& b, int64_t axis) {
  Shape shape = a.has_rank() ? a : b;
  if (!shape.has_rank()) return shape;
  const size_t joined = resolve_axis(axis, shape.rank());
  if (!a.has_rank() || !b.has_rank()) {
    shape[joined] = kUnknownDim;
    return shape;
  }
  bool fits = a.rank() == b.rank();
  for (size_t i = 0; fits && i < a.rank(); ++i) {
    fits = i == joined || !dims_conflict(a[i], b[i]);
    shape[i] = i == joined ? add_dims(a[i], b[i]) : merge_dims(a[i], b[i]);
  }
  if (!fits) reject("cannot join {} and {} along axis {}: expected every other axis to match", a, b, axis);
  return shape;
}

void require_alike(const Tensor& a, const Tensor& b, bool in_shape) {
  if (a.dtype() != b.dtype() || (in_shape && a.shape() != b.shape())) {
    reject("cannot put {} {} together with {} {}", b.dtype(), b.shape(), a.dtype(), a.shape());
  }
}

Tensor concatenate(size_t count, FunctionRef<const Tensor&(size_t)> part, const Shape& shape, size_t axis) {
  const Dim total = shape.product();
  if (total == 0) return {part(0).dtype(), shape};
  for (size_t i = 0; i < count; ++i) {
    if (static_cast<Dim>(part(i).count()) == total) return part(i).view(shape);
  }
  Tensor y(part(0).dtype(), shape);
  const size_t rows = shape.count(0, axis);
  const size_t row_bytes = y.bytes() / rows;
  std::byte* target = y.data();
  for (size_t i = 0; i < count; ++i) {
    const size_t bytes = part(i).bytes() / rows;
    kernels::copy_rows(part(i).data(), bytes, target, row_bytes, rows, bytes);
    target += bytes;
  }
  y.own_strings();
  return y;
}

void copy_unless_shared(const Tensor& source, Tensor& target) {
  if (source.data() != target.data()) kernels::copy_rows(source.data(), 0, target.data(), 0, 1, source.bytes());
}

}  // namespace weft
