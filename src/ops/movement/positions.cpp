#include "ops/movement/positions.h"

#include "kernels/movement/gather.h"

namespace weft {

Tensor row_positions(const Tensor& indices, size_t count, const Shape& data, size_t first, size_t last) {
  Tensor positions(DType::kUint32, {static_cast<Dim>(count)});
  const size_t bad = kernels::resolve_indices(indices.data(), indices.dtype(), data.dims().subspan(first, last - first),
                                              positions.data<uint32_t>(), count);
  if (bad != kernels::kAllInRange) {
    reject("index {} is out of range for axis {} of {}", indices.int_at(bad), first + bad % (last - first), data);
  }
  return positions;
}

Tensor element_positions(const Tensor& indices, const Shape& data, size_t axis) {
  Tensor positions = row_positions(indices, indices.count(), data, axis, axis + 1);
  if (indices.count() == 0) return positions;
  Shape strides = data.strides();
  const auto scale = static_cast<size_t>(std::exchange(strides[axis], 0));
  kernels::spread_positions(positions.data<uint32_t>(), scale, indices.shape().dims(), strides.dims());
  return positions;
}

DType arithmetic_type(DType dtype) {
  if (is_in(dtype, kHalfTypes | kTinyFloatTypes)) return DType::kFloat32;
  return is_in(dtype, kFloatTypes | types(DType::kUint64)) ? dtype : DType::kInt64;
}

void check_element_indices(const InferContext& ctx, size_t input, const Shape& data, int64_t given_axis) {
  ctx.require_type(input, kIndexTypes);
  const Shape& indices = ctx.shape(input);
  if (!data.has_rank()) return;
  const size_t axis = resolve_axis(given_axis, data.rank());
  ctx.require_rank(input, data.rank());
  for (size_t i = 0; i < indices.rank(); ++i) {
    if (i != axis && is_known(data[i]) && indices[i] > data[i]) {
      reject("indices {} reach past data {} along axis {}", indices, data, i);
    }
  }
}

Shape tuple_selection_shape(const InferContext& ctx, int64_t batch_axes) {
  ctx.require_type(1, kIndexTypes);
  ctx.require_rank(1, 1, kMaxRank);
  const Shape& data = ctx.shape(0);
  const Shape& indices = ctx.shape(1);
  const Dim tuple = indices.dim(-1);
  if (!data.has_rank() || !is_known(tuple)) return Shape::unknown_rank();
  if (batch_axes < 0 || batch_axes >= static_cast<int64_t>(indices.rank()) ||
      tuple > static_cast<Dim>(data.rank()) - batch_axes) {
    reject("indices {} with {} batch axes do not fit the axes of data {}", indices, batch_axes, data);
  }
  Shape shape = indices.slice(0, indices.rank() - 1);
  for (size_t i = 0; i < static_cast<size_t>(batch_axes); ++i) {
    if (dims_conflict(shape[i], data[i])) reject("indices {} and data {} differ in batch axis {}", indices, data, i);
    shape[i] = merge_dims(shape[i], data[i]);
  }
  shape.append(data.dims().subspan(static_cast<size_t>(batch_axes + tuple)));
  return shape;
}

}  // namespace weft
