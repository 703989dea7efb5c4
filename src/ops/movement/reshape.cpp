// Operators that read or change only a shape.
#include <algorithm>
#include <numeric>

#include "kernels/movement/copy.h"
#include "ops/context.h"
#include "ops/movement/int_list.h"

namespace weft {
namespace {

void run_view(RunContext& ctx) { ctx.set_output(0, ctx.input(0).view(ctx.output_type(0).shape)); }

void infer_identity(InferContext& ctx) { ctx.set_output(0, ctx.input(0)); }

void run_identity(RunContext& ctx) { ctx.set_output(0, std::move(ctx.input_value(0))); }

Shape reported_dims(const OpContext& ctx, const Shape& shape) {
  const auto rank = static_cast<int64_t>(shape.rank());
  const auto bound = [&](int64_t axis) {
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const size_t start = bound(ctx.attributes().get_int("start", 0));
  return shape.slice(start, std::max(start, bound(ctx.attributes().get_int("end", rank))));
}

void infer_shape(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  ctx.set_output(0, DType::kInt64, {x.has_rank() ? static_cast<Dim>(reported_dims(ctx, x).rank()) : kUnknownDim});
}

void run_shape(RunContext& ctx) {
  const Shape dims = reported_dims(ctx, ctx.input_value(0).shape());
  kernels::copy_bytes(dims.begin(), ctx.output(0).data(), dims.rank() * sizeof(Dim));
}

void infer_size(InferContext& ctx) { ctx.set_output(0, DType::kInt64, {}); }

void run_size(RunContext& ctx) { *ctx.output(0).data<int64_t>() = static_cast<int64_t>(ctx.input(0).count()); }

// What -1 stands for: the product of `have` over that of `want`, once the symbols that they share have cancelled.
Dim remaining_dim(Shape have, const Shape& want) {
  Dim divisor = 1;
  for (const Dim dim : want) {
    if (is_known(dim)) {
      divisor = checked_mul(divisor, dim);
      continue;
    }
    size_t match = 0;
    while (match < have.rank() && !dims_equal(have[match], dim)) ++match;
    if (match == have.rank()) return kUnknownDim;
    have.erase(match);
  }
  if (divisor == 0) reject("the shape has both a size of 0 and -1, which could then stand for any size");
  Dim number = 1;
  Dim symbolic = 1;
  for (const Dim dim : have) {
    Dim& factor = is_known(dim) ? number : symbolic;
    factor = mul_dims(factor, dim);
  }
  // A remainder is not yet an error: a symbol may make up for it, and the caller checks the element count.
  if (number % divisor != 0) return symbolic == 1 && want.is_static() && have.is_static() ? 0 : kUnknownDim;
  return mul_dims(symbolic, number / divisor);
}

bool contains(const Shape& shape, Dim dim) { return std::find(shape.begin(), shape.end(), dim) != shape.end(); }

// Whether the result can have no elements, even though axis `full` has some.
bool may_be_empty(const Shape& target, const Shape& x, size_t full) {
  for (size_t i = 0; i < target.rank(); ++i) {
    if (target[i] == -1 || target[i] == kUnknownDim) return true;
    if (i != full && i < x.rank() && target[i] <= 0 && x[i] <= 0) return true;
  }
  return false;
}

// A symbol in the target that turns out to be 0 copies the input's size instead. If the input has that symbol too, it
// is empty, and the run fails unless the result may be.
Shape without_doubtful_symbols(const Shape& target, const Shape& x) {
  Shape result = target;
  for (size_t i = 0; i < target.rank() && (i < x.rank() || !x.has_rank()); ++i) {
    if (!is_symbol(target[i]) || target[i] == x.dim(static_cast<int64_t>(i))) continue;
    if (!contains(x, target[i]) || may_be_empty(target, x, i)) result[i] = kUnknownDim;
  }
  return result;
}

// The shape that input 1 gives a tensor of shape `x`.
Shape reshaped(const InferContext& ctx, const Shape& x) {
  Shape asked = IntList(ctx, 1).to_shape();
  if (!ctx.attr_flag("allowzero")) asked = without_doubtful_symbols(asked, x);
  Shape shape = asked;
  // The factors of the two element counts, but for those that a 0 copies across.
  Shape have = x;
  Shape want;
  size_t free_axis = kMaxRank;
  for (size_t i = 0; i < asked.rank(); ++i) {
    if (asked[i] == 0 && !ctx.attr_flag("allowzero")) {
      if (!x.has_rank()) {
        shape[i] = kUnknownDim;
        continue;
      }
      if (i >= x.rank()) reject("cannot reshape {} to {}: there is no axis {} for the 0 to copy", x, asked, i);
      shape[i] = x[i];
      have[i] = 1;
    } else if (asked[i] == -1 && free_axis == kMaxRank) {
      free_axis = i;
    } else if (is_known(asked[i]) && asked[i] < 0) {
      reject("cannot reshape {} to {}: expected no negative size but a single -1", x, asked);
    } else {
      want.push_back(asked[i]);
    }
  }
  if (free_axis != kMaxRank) shape[free_axis] = x.has_rank() ? remaining_dim(have, want) : kUnknownDim;
  if (x.is_static() && shape.is_static() && x.product() != shape.product()) {
    reject("cannot reshape {} to {}: its {} elements do not fit", x, asked, x.product());
  }
  return shape;
}

void infer_reshape(InferContext& ctx) { ctx.set_output(0, ctx.dtype(0), reshaped(ctx, ctx.shape(0))); }

// These two move an entry of a shape, or of a permutation, between the second place and the last.
Shape channels_first(Shape shape) {
  if (shape.rank() >= 2) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

Shape channels_last(Shape shape) {
  if (shape.rank() >= 2) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

void infer_reshape_image(InferContext& ctx) {
  ctx.set_output(0, ctx.dtype(0), channels_last(reshaped(ctx, channels_first(ctx.shape(0)))));
}

void run_reshape_image(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape& y = ctx.output_type(0).shape;
  if (x.shape().dim(0) == y.dim(0) && x.shape().dim(-1) == y.dim(-1)) return run_view(ctx);
  const auto transposed = [&](const Tensor& image, Shape (*reorder)(Shape)) {
    Shape axes = Shape::filled(image.rank(), 0);
    std::iota(axes.begin(), axes.end(), 0);
    return ctx.apply("Transpose", {image}, Attributes().set_ints("perm", reorder(axes).dims()));
  };
  ctx.set_output(0, transposed(transposed(x, channels_first).view(channels_first(y)), channels_last));
}

void infer_flatten(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  const int64_t axis = ctx.attr_int("axis");
  Shape shape = {axis == 0 ? 1 : kUnknownDim, kUnknownDim};
  if (x.has_rank()) {
    const size_t split = axis == static_cast<int64_t>(x.rank()) ? x.rank() : resolve_axis(axis, x.rank());
    shape = {x.product(0, split), x.product(split)};
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

uint32_t axis_mask(const Shape& axes, size_t rank) {
  uint32_t mask = 0;
  for (const Dim axis : resolve_axes(axes.dims(), rank)) mask |= uint32_t{1} << axis;
  return mask;
}

Shape squeezed(const Shape& x, const IntList& list) {
  const Shape axes = list.to_shape();
  if (!x.has_rank() || (list.present() ? !axes.has_rank() : !x.is_static())) return Shape::unknown_rank();
  if (axes.rank() > x.rank()) reject("cannot remove {} axes from {}", axes.rank(), x);
  if (list.present() && !axes.is_static()) return Shape::filled(x.rank() - axes.rank(), kUnknownDim);
  const uint32_t mask = axis_mask(axes, x.rank());
  Shape shape;
  for (size_t i = 0; i < x.rank(); ++i) {
    const bool removed = list.present() ? (mask >> i & 1) != 0 : x[i] == 1;
    if (removed && dims_conflict(x[i], 1)) reject("cannot remove axis {} of {}: expected its size to be 1", i, x);
    if (!removed) shape.push_back(x[i]);
  }
  return shape;
}

void infer_squeeze(InferContext& ctx) { ctx.set_output(0, ctx.dtype(0), squeezed(ctx.shape(0), IntList(ctx, 1))); }

void infer_unsqueeze(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  const Shape axes = IntList(ctx, 1).to_shape();
  Shape shape = Shape::unknown_rank();
  if (x.has_rank() && axes.has_rank()) shape = Shape::filled(x.rank() + axes.rank(), kUnknownDim);
  if (shape.has_rank() && axes.is_static()) {
    const uint32_t mask = axis_mask(axes, shape.rank());
    for (size_t i = 0, next = 0; i < shape.rank(); ++i) shape[i] = (mask >> i & 1) != 0 ? 1 : x[next++];
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

// The input of a linear layer, with the leading sizes that a Reshape of its product would give. Those are the input's
// own, but that in a Reshape of [0, columns] to [0, 0, columns] the second 0 copies the columns.
void infer_leading_sizes(InferContext& ctx) {
  ctx.require_rank(0, 3, kMaxRank);
  Shape shape = ctx.shape(0);
  if (shape.has_rank() && shape[0] <= 0 && shape[1] <= 0)
    shape[1] = shape[0] == 0 && shape[1] == 0 ? ctx.attr_int("columns") : kUnknownDim;
  ctx.set_output(0, ctx.dtype(0), shape);
}

constexpr OpDef kOps[] = {
    {.name = "Identity",
     .infer = infer_identity,
     .run = run_identity,
     .traits = kView | kAnyValues | kElementwise | kMovesData,
     .kv_cache_inputs = 1,
     .symbolic_inputs = {0}},
    {.name = "Shape",
     .infer = infer_shape,
     .run = run_shape,
     .attributes = "start=0 end",
     .traits = kReadsOnlyShape,
     .kv_cache_inputs = 1,
     .work = Work::kLookup,
     .channels_last = ChannelsLast::kShape},
    {.name = "Size", .infer = infer_size, .run = run_size, .traits = kReadsOnlyShape, .work = Work::kLookup},
    {.name = "Reshape",
     .infer = infer_reshape,
     .run = run_view,
     .inputs = {2},
     .attributes = "allowzero=0",
     .traits = kView | kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1},
     .symbolic_inputs = {0},
     .channels_last = ChannelsLast::kReshape},
    // A Reshape between two channels-last images, whose target is channels-first. If it turns out to keep the batch and
    // the channels, it is a view.
    {.name = "weft.ReshapeImage",
     .infer = infer_reshape_image,
     .run = run_reshape_image,
     .inputs = {2},
     .attributes = "allowzero=0",
     .traits = kMovesData,
     .infer_reads = {1}},
    {.name = "Flatten",
     .infer = infer_flatten,
     .run = run_view,
     .attributes = "axis=1",
     .traits = kView | kMovesData | kSelects,
     .symbolic_inputs = {0}},
    {.name = "Squeeze",
     .infer = infer_squeeze,
     .run = run_view,
     .inputs = {1, 2},
     .traits = kView | kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1},
     .symbolic_inputs = {0}},
    {.name = "Unsqueeze",
     .infer = infer_unsqueeze,
     .run = run_view,
     .inputs = {2},
     .traits = kView | kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1},
     .symbolic_inputs = {0}},
    {.name = "weft.LeadingSizes",
     .infer = infer_leading_sizes,
     .run = run_view,
     .attributes = "columns",
     .traits = kView | kMovesData},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
