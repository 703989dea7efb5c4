// Cutting tensors and joining them.
#include "ops/movement/slice.h"

#include <algorithm>

#include "core/checked.h"
#include "kernels/movement/copy.h"
#include "ops/context.h"
#include "ops/movement/int_list.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

void infer_concat(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, ctx.input_count(), kAllTypes);
  const int64_t axis = ctx.attr_int("axis");
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) resolve_axis(axis, shape.rank());
  for (size_t i = 1; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) reject("input {} is missing", i);
    shape = concatenated_shape(shape, ctx.shape(i), axis);
  }
  ctx.set_output(0, dtype, shape);
}

// Appends to the first input where it lies.
void append_to_cache(RunContext& ctx, const Shape& shape) {
  size_t row = ctx.input_value(0).shape().size(-2);
  Value result = ctx.input_value(0).extended(shape.size(-2));
  Tensor storage = result.storage();
  const size_t row_bytes = shape.size(-1) * width_of(storage.dtype());
  const size_t matrices = to_size(shape.slice(0, shape.rank() - 2).product());
  for (size_t i = 1; i < ctx.input_count(); ++i) {
    const size_t bytes = ctx.input(i).size(-2) * row_bytes;
    kernels::copy_rows(ctx.input(i).data(), bytes, storage.data() + row * row_bytes, storage.size(-2) * row_bytes,
                       matrices, bytes);
    row += ctx.input(i).size(-2);
  }
  ctx.set_output(0, std::move(result));
}

void run_concat(RunContext& ctx) {
  const Shape& shape = ctx.output_type(0).shape;
  const size_t axis = resolve_axis(ctx.attr_int("axis"), shape.rank());
  if (ctx.input_value(0).is_kv_cache() && axis + 2 == shape.rank()) return append_to_cache(ctx, shape);
  const auto part = [&](size_t i) -> const Tensor& { return ctx.input(i); };
  ctx.set_output(0, concatenate(ctx.input_count(), part, shape, axis));
}

// Every part but the last ones has the rounded-up share.
Dim even_part(Dim total, Dim parts, Dim index) {
  if (parts == 1) return total;
  if (!is_known(total)) return kUnknownDim;
  const Dim share = ceil_div(total, parts);
  return std::clamp<Dim>(total - index * share, 0, share);
}

void infer_split(InferContext& ctx) {
  const IntList sizes(ctx, 1);
  const auto parts = static_cast<Dim>(ctx.output_count());
  require_length(sizes, ctx.output_count(), "sizes, one for each output");
  if (ctx.attributes().get_int("num_outputs", parts) != parts) {
    reject("num_outputs is {}, but there are {} outputs", ctx.attr_int("num_outputs"), parts);
  }

  Shape shape = ctx.shape(0);
  const size_t axis = shape.has_rank() ? resolve_axis(ctx.attr_int("axis"), shape.rank()) : 0;
  const Dim total = shape.dim(static_cast<int64_t>(axis));
  require_parts(sizes, total);
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (shape.has_rank()) shape[axis] = sizes.present() ? sizes[i] : even_part(total, parts, static_cast<Dim>(i));
    ctx.set_output(i, ctx.dtype(0), shape);
  }
}

void run_split(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const size_t axis = resolve_axis(ctx.attr_int("axis"), x.rank());
  Dim start = 0;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    const Dim length = ctx.output_type(i).shape[axis];
    ctx.set_output(i, slice_axis(x, axis, start, length));
    start += length;
  }
}

struct Span {
  Dim first, length;
};

Span clamp_span(Dim size, Dim start, Dim end, Dim step) {
  if (size == 0) return {0, 0};
  if (start < 0) start += size;
  if (end < 0) end += size;
  if (step > 0) {
    start = std::clamp<Dim>(start, 0, size);
    return {start, ceil_div(std::clamp(end, start, size) - start, step)};
  }
  start = std::clamp<Dim>(start, 0, size - 1);
  return {start, ceil_div(start - std::clamp<Dim>(end, -1, start), -step)};
}

Dim sliced_dim(Dim size, Dim start, Dim end, Dim step) {
  if (step == 0) reject("a step must not be 0");
  if (is_known(size) && is_known(start) && is_known(end) && is_known(step)) {
    return clamp_span(size, start, end, step).length;
  }
  // Exporters write "to the end" as the largest int32 or int64.
  const bool forwards = step == 1 && start == 0 && (end >= INT32_MAX || dims_equal(end, size));
  const bool backwards = step == -1 && start == -1 && is_known(end) && end <= -INT32_MAX;
  return forwards || backwards ? size : kUnknownDim;
}

// Slice's inputs after the first.
struct Bounds {
  template <class Context>
  explicit Bounds(const Context& ctx) : starts(ctx, 1), ends(ctx, 2), axes(ctx, 3), steps(ctx, 4) {}

  // Without a rank if they are not all known.
  Shape resolved_axes(size_t rank) const {
    const IntList& counted = starts.has_length() ? starts : ends;
    const Shape listed = axes.present()         ? axes.to_shape()
                         : counted.has_length() ? first_axes(counted.size())
                                                : Shape::unknown_rank();
    return listed.is_static() ? resolve_axes(listed.dims(), rank) : Shape::unknown_rank();
  }
  Dim step(size_t i) const { return steps.present() ? steps[i] : 1; }

  IntList starts, ends, axes, steps;
};

void infer_slice(InferContext& ctx) {
  const Bounds bounds(ctx);
  Shape shape = ctx.shape(0);
  const Shape axes = shape.has_rank() ? bounds.resolved_axes(shape.rank()) : shape;
  if (axes.has_rank()) {
    require_length(bounds.starts, axes.rank(), "starts");
    require_length(bounds.ends, axes.rank(), "ends");
    require_length(bounds.steps, axes.rank(), "steps");
  } else {
    shape = rank_only(shape);
  }
  for (size_t i = 0; i < axes.rank(); ++i) {
    Dim& dim = shape[static_cast<size_t>(axes[i])];
    dim = sliced_dim(dim, bounds.starts[i], bounds.ends[i], bounds.step(i));
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_slice(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Shape strides = x.shape().strides();
  const Dim first = apply_slice(ctx, strides);
  const Shape& shape = ctx.output_type(0).shape;
  ctx.set_output(0, read_box(x, static_cast<size_t>(first), shape.dims(), strides.dims(), shape));
}

constexpr OpDef kOps[] = {
    {.name = "Concat",
     .infer = infer_concat,
     .run = run_concat,
     .inputs = {1, kVariadic},
     .attributes = "axis",
     .traits = kMovesData,
     .kv_cache_inputs = 1,
     .symbolic_inputs = InputSet::from(0),
     .channels_last = ChannelsLast::kJoinsAlongAxis},
    {.name = "Split",
     .infer = infer_split,
     .run = run_split,
     .inputs = {1, 2},
     .outputs = {1, kVariadic},
     .attributes = "axis=0 num_outputs",
     .traits = kMovesData | kSelects,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1},
     .channels_last = ChannelsLast::kAlongAxis},
    {.name = "Slice",
     .infer = infer_slice,
     .run = run_slice,
     .inputs = {3, 5},
     .traits = kMovesData | kSelects,
     .input_types = {.int64_list = InputSet::from(1)},
     .infer_reads = InputSet::from(1),
     .symbolic_inputs = {0},
     .work = Work::kLookup,
     .channels_last = ChannelsLast::kSlice},
};
const OpRegistration kRegistered(kOps);

}  // namespace

Dim apply_slice(const RunContext& ctx, Shape& strides) {
  const Shape& x = ctx.input(0).shape();
  const Bounds bounds(ctx);
  const Shape axes = bounds.resolved_axes(x.rank());
  Dim first = 0;
  for (size_t i = 0; i < axes.rank(); ++i) {
    const auto axis = static_cast<size_t>(axes[i]);
    const Span span = clamp_span(x[axis], bounds.starts[i], bounds.ends[i], bounds.step(i));
    first += span.first * strides[axis];
    // A step that is never taken may be huge.
    if (span.length > 1) strides[axis] *= bounds.step(i);
  }
  return first;
}

}  // namespace weft
