#pragma once

#include <cstddef>

#include "ops/context.h"

namespace weft {

// An int32 or int64 input that lists sizes, axes or bounds, as far as it is known. `infer` and `run` read it alike.
class IntList {
 public:
  // Numbers are clamped to this, which no size reaches, so that none reads as a symbol and sums of three cannot wrap.
  static constexpr Dim kBound = int64_t{1} << 61;

  // Checks the input's type and rank.
  IntList(const InferContext& ctx, size_t index);
  IntList(const RunContext& ctx, size_t index);

  bool present() const { return present_; }
  bool has_length() const { return tensor_ != nullptr || partial_.has_rank(); }
  size_t size() const { return tensor_ != nullptr ? tensor_->count() : partial_.rank(); }
  // kUnknownDim past the end.
  Dim operator[](size_t index) const;
  // Without a rank if the length is not known.
  Shape to_shape() const;

 private:
  bool present_;
  const Tensor* tensor_ = nullptr;
  Shape partial_ = Shape::unknown_rank();
};

// The axes as indices. Rejects one that is out of range or repeated.
Shape resolve_axes(std::span<const int64_t> axes, size_t rank);

// 0, 1, ... count - 1.
Shape first_axes(size_t count);

// Rejects a list of sizes that has a negative one. `what` names it in the message.
void require_sizes(const Shape& sizes, const char* what);

// The same rank, with nothing known of any dimension.
Shape rank_only(const Shape& shape);

// Rejects a list that is known not to have `length` elements.
void require_length(const IntList& list, size_t length, const char* what);

// Rejects sizes that are known not to divide an axis of `total` elements among them.
void require_parts(const IntList& sizes, Dim total);

}  // namespace weft
