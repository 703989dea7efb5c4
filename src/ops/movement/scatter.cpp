// Operators that write at given indices.
#include <algorithm>

#include "kernels/movement/copy.h"
#include "kernels/movement/gather.h"
#include "ops/context.h"
#include "ops/invoke.h"
#include "ops/movement/positions.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

using kernels::ScatterReduction;

ScatterReduction reduction_of(const OpContext& ctx) {
  return static_cast<ScatterReduction>(ctx.attr_choice("reduction", "none add mul max min"));
}

// The output is input 0, with elements of input `updates` written into it.
void infer_updated(InferContext& ctx, size_t updates) {
  if (ctx.dtype(0) != DType::kUnknown) ctx.require_type(updates, types(ctx.dtype(0)));
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

void infer_scatter(InferContext& ctx, const Shape& updates) {
  if (reduction_of(ctx) != ScatterReduction::kNone) ctx.require_type(0, kNumberTypes | types(DType::kBool));
  if (updates.has_rank()) ctx.require_shape(2, updates);
  // The run, which checks the indices, is skipped for an empty result.
  if (ctx.shape(0).product() == 0 && ctx.shape(2).product() > 0)
    reject("no index is in range for {}, which is empty", ctx.shape(0));
  infer_updated(ctx, 2);
}

void scatter(RunContext& ctx, const Tensor& positions, size_t row) {
  const Tensor& updates = ctx.input(2);
  const DType dtype = updates.dtype();
  const ScatterReduction reduction = reduction_of(ctx);
  // Not OpDef::widen, which would also convert a tensor that is only moved.
  const DType wide = reduction == ScatterReduction::kNone ? dtype : arithmetic_type(dtype);
  Tensor y = wide == dtype ? ctx.output(0) : convert_fast(ctx.input(0), wide);
  if (wide == dtype) copy_unless_shared(ctx.input(0), y);
  if (reduction == ScatterReduction::kNone) {
    return kernels::scatter_rows(updates.data(), y.data(), positions.span<uint32_t>(), row * width_of(dtype));
  }
  kernels::scatter_reduce(convert_fast(updates, wide).data(), y.data(), positions.span<uint32_t>(), row, wide,
                          reduction);
  if (wide != dtype) ctx.set_output(0, convert_fast(y, dtype));
}

void infer_scatter_elements(InferContext& ctx) {
  check_element_indices(ctx, 1, ctx.shape(0), ctx.attr_int("axis"));
  infer_scatter(ctx, ctx.shape(1));
}

void run_scatter_elements(RunContext& ctx) {
  const Shape& data = ctx.input(0).shape();
  scatter(ctx, element_positions(ctx.input(1), data, resolve_axis(ctx.attr_int("axis"), data.rank())), 1);
}

void infer_scatter_nd(InferContext& ctx) { infer_scatter(ctx, tuple_selection_shape(ctx, 0)); }

void run_scatter_nd(RunContext& ctx) {
  const Shape& data = ctx.input(0).shape();
  const Tensor& indices = ctx.input(1);
  const size_t axes = indices.size(-1);
  const size_t tuples = to_size(indices.shape().product(0, indices.rank() - 1));
  scatter(ctx, row_positions(indices, tuples, data, 0, axes), data.count(axes));
}

bool is_circular(const OpContext& ctx) { return ctx.attr_choice("mode", "linear circular") == 1; }

void infer_tensor_scatter(InferContext& ctx) {
  is_circular(ctx);
  Shape cache = ctx.shape(0);
  ctx.require_type(2, kIndexTypes);
  ctx.require_shape(2, {cache.dim(0)});
  if (cache.has_rank()) {
    const size_t axis = resolve_axis(ctx.attr_int("axis"), cache.rank());
    if (axis == 0) reject("the sequence axis must not be the batch axis, 0");
    const Dim capacity = std::exchange(cache[axis], kUnknownDim);
    ctx.require_shape(1, cache);
    if (is_known(capacity) && ctx.shape(1).dim(static_cast<int64_t>(axis)) > capacity) {
      reject("update {} is longer than cache {} along axis {}", ctx.shape(1), ctx.shape(0), axis);
    }
  }
  infer_updated(ctx, 1);
}

void run_tensor_scatter(RunContext& ctx) {
  const Tensor& update = ctx.input(1);
  Tensor& y = ctx.output(0);
  copy_unless_shared(ctx.input(0), y);
  const size_t axis = resolve_axis(ctx.attr_int("axis"), y.rank());
  const Dim capacity = y.shape()[axis];
  const Dim length = update.shape()[axis];
  const size_t rows = y.shape().count(1, axis);
  const size_t step_bytes = y.shape().count(axis + 1) * width_of(y.dtype());
  const auto bytes = [&](Dim steps) { return static_cast<size_t>(steps) * step_bytes; };
  for (size_t b = 0; b < y.size(0); ++b) {
    Dim start = ctx.has_input(2) ? ctx.input(2).int_at(b) : 0;
    if (is_circular(ctx)) {
      start = (start % capacity + capacity) % capacity;
    } else if (start < 0 || start > capacity - length) {
      reject("cannot write {} steps from index {} into a cache of {}", length, start, capacity);
    }
    const std::byte* source = update.data() + b * rows * bytes(length);
    std::byte* target = y.data() + b * rows * bytes(capacity);
    const Dim head = std::min(length, capacity - start);
    kernels::copy_rows(source, bytes(length), target + bytes(start), bytes(capacity), rows, bytes(head));
    kernels::copy_rows(source + bytes(head), bytes(length), target, bytes(capacity), rows, bytes(length - head));
  }
}

void infer_one_hot(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes);
  ctx.require_type(1, kNumberTypes);
  ctx.require_scalar(1);
  ctx.require_shape(2, {2});
  Dim depth = kUnknownDim;
  if (const Tensor* given = ctx.constant(1)) {
    depth = given->int_at(0);
    if (depth < 0) reject("depth {} must not be negative", depth);
  }
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) shape.insert(resolve_axis(ctx.attr_int("axis"), shape.rank() + 1), depth);
  ctx.set_output(0, ctx.dtype(2), shape);
}

void run_one_hot(RunContext& ctx) {
  const Tensor indices = convert_fast(ctx.input(0), DType::kInt64);
  const bool is_unsigned = is_in(ctx.input(0).dtype(), kUnsignedTypes);
  const std::byte* values = ctx.input(2).data();
  Tensor& y = ctx.output(0);
  const size_t width = width_of(y.dtype());
  const AxisSplit split = split_at_axis(y.shape(), resolve_axis(ctx.attr_int("axis"), y.rank()));
  const auto depth = static_cast<int64_t>(split.length);
  kernels::fill(y.data(), values, y.count(), width);
  for (size_t i = 0; i < indices.count(); ++i) {
    int64_t index = indices.data<int64_t>()[i];
    if (index < 0 && !is_unsigned) index += depth;
    if (index < 0 || index >= depth) continue;
    const size_t position =
        (i / split.inner * split.length + static_cast<size_t>(index)) * split.inner + i % split.inner;
    kernels::copy_bytes(values + width, y.data() + position * width, width);
  }
}

constexpr OpDef kOps[] = {
    {.name = "ScatterElements",
     .infer = infer_scatter_elements,
     .run = run_scatter_elements,
     .inputs = {3},
     .attributes = "axis=0 reduction=none",
     .traits = kMovesData,
     .in_place = 1,
     .input_types = {.int64 = {1}}},
    {.name = "ScatterND",
     .infer = infer_scatter_nd,
     .run = run_scatter_nd,
     .inputs = {3},
     .attributes = "reduction=none",
     .traits = kMovesData,
     .in_place = 1,
     .input_types = {.int64 = {1}}},
    {.name = "TensorScatter",
     .infer = infer_tensor_scatter,
     .run = run_tensor_scatter,
     .inputs = {2, 3},
     .attributes = "axis=-2 mode=linear",
     .traits = kMovesData,
     .in_place = 1,
     .input_types = {.int64 = {2}}},
    {.name = "OneHot",
     .infer = infer_one_hot,
     .run = run_one_hot,
     .inputs = {3},
     .attributes = "axis=-1",
     .traits = kStepwise,
     .input_types = {.int64 = {0, 1}},
     .infer_reads = {1},
     .setting_inputs = InputSet::from(1)},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
