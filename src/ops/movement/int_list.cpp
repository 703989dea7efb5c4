#include "ops/movement/int_list.h"

#include <algorithm>

namespace weft {

IntList::IntList(const InferContext& ctx, size_t index) : present_(ctx.has_input(index)) {
  if (!present_) return;
  ctx.require_type(index, kIndexTypes);
  ctx.require_rank(index, 0, 1);
  tensor_ = ctx.constant(index);
  if (tensor_ == nullptr && ctx.shape(index).dim(0) <= static_cast<Dim>(kMaxRank)) partial_ = ctx.dims(index);
}

IntList::IntList(const RunContext& ctx, size_t index) : present_(ctx.has_input(index)) {
  if (present_) tensor_ = &ctx.input(index);
}

Dim IntList::operator[](size_t index) const {
  if (index >= size()) return kUnknownDim;
  if (tensor_ == nullptr)
    return is_known(partial_[index]) ? std::clamp(partial_[index], -kBound, kBound) : partial_[index];
  if (tensor_->dtype() == DType::kInt32) return tensor_->data<int32_t>()[index];
  return std::clamp(tensor_->data<int64_t>()[index], -kBound, kBound);
}

Shape IntList::to_shape() const {
  if (!has_length()) return partial_;
  Shape shape;
  for (size_t i = 0; i < size(); ++i) shape.push_back((*this)[i]);
  return shape;
}

Shape resolve_axes(std::span<const int64_t> axes, size_t rank) {
  Shape resolved;
  for (const int64_t axis : axes) {
    const auto index = static_cast<Dim>(resolve_axis(axis, rank));
    for (const Dim earlier : resolved) {
      if (earlier == index) reject("axes {} name axis {} twice", axes, index);
    }
    resolved.push_back(index);
  }
  return resolved;
}

Shape first_axes(size_t count) {
  Shape axes;
  for (size_t i = 0; i < count; ++i) axes.push_back(static_cast<Dim>(i));
  return axes;
}

void require_sizes(const Shape& sizes, const char* what) {
  for (const Dim size : sizes) {
    if (is_known(size) && size < 0) reject("{} {} must not be negative", what, sizes);
  }
}

Shape rank_only(const Shape& shape) { return shape.has_rank() ? Shape::filled(shape.rank(), kUnknownDim) : shape; }

void require_length(const IntList& list, size_t length, const char* what) {
  if (list.has_length() && list.size() != length) reject("expected {} {}, but got {}", length, what, list.size());
}

void require_parts(const IntList& sizes, Dim total) {
  if (!sizes.has_length()) return;
  Dim sum = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (is_known(sizes[i]) && sizes[i] < 0) reject("part {} has the negative size {}", i, sizes[i]);
    sum = add_dims(sum, sizes[i]);
  }
  if (dims_conflict(sum, total)) reject("the parts add up to {}, but the axis has {} elements", sum, total);
}

}  // namespace weft
