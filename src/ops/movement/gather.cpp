// Operators that pick elements by index or by condition.
#include "kernels/movement/gather.h"

#include "ops/context.h"
#include "ops/invoke.h"
#include "ops/movement/int_list.h"
#include "ops/movement/positions.h"

namespace weft {
namespace {

bool is_run(std::span<const uint32_t> positions) {
  for (size_t i = 1; i < positions.size(); ++i) {
    if (positions[i] != positions[0] + i) return false;
  }
  return !positions.empty();
}

// Output 0 is the listed rows of input 0, where a row is one position along axes [first, last).
void gather(RunContext& ctx, const Tensor& positions, size_t first, size_t last, const Shape& shape) {
  const Tensor& x = ctx.input(0);
  if (shape.product() == 0) return ctx.set_output(0, Tensor(x.dtype(), shape));
  const std::span<const uint32_t> rows = positions.span<uint32_t>();
  const size_t outer = x.shape().count(0, first);
  const size_t inner = x.shape().count(last);
  if (outer == 1 && is_run(rows)) return ctx.set_output(0, x.view(shape, rows[0] * inner));
  kernels::gather_rows(x.data(), ctx.output(0, shape).data(), rows, outer, x.shape().count(first, last),
                       inner * width_of(x.dtype()));
}

void infer_gather(InferContext& ctx) {
  ctx.require_type(1, kIndexTypes);
  const Shape& data = ctx.shape(0);
  Shape shape = Shape::unknown_rank();
  if (data.has_rank() && ctx.shape(1).has_rank()) {
    const size_t axis = resolve_axis(ctx.attr_int("axis"), data.rank());
    shape = data.slice(0, axis);
    shape.append(ctx.shape(1).dims());
    shape.append(data.dims().subspan(axis + 1));
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_gather(RunContext& ctx) {
  const Shape& data = ctx.input(0).shape();
  const Tensor& indices = ctx.input(1);
  const size_t axis = resolve_axis(ctx.attr_int("axis"), data.rank());
  gather(ctx, row_positions(indices, indices.count(), data, axis, axis + 1), axis, axis + 1, ctx.output_type(0).shape);
}

void infer_gather_elements(InferContext& ctx) {
  check_element_indices(ctx, 1, ctx.shape(0), ctx.attr_int("axis"));
  ctx.set_output(0, ctx.dtype(0), ctx.shape(1).has_rank() ? ctx.shape(1) : rank_only(ctx.shape(0)));
}

void run_gather_elements(RunContext& ctx) {
  const Shape& data = ctx.input(0).shape();
  const size_t axis = resolve_axis(ctx.attr_int("axis"), data.rank());
  gather(ctx, element_positions(ctx.input(1), data, axis), 0, data.rank(), ctx.output_type(0).shape);
}

void infer_gather_nd(InferContext& ctx) {
  ctx.set_output(0, ctx.dtype(0), tuple_selection_shape(ctx, ctx.attr_int("batch_dims")));
}

void run_gather_nd(RunContext& ctx) {
  const Shape& data = ctx.input(0).shape();
  const Tensor& indices = ctx.input(1);
  const auto first = static_cast<size_t>(ctx.attr_int("batch_dims"));
  const size_t last = first + indices.size(-1);
  const Shape tuples = {data.product(0, first), indices.shape().product(first, indices.rank() - 1)};
  Tensor positions = row_positions(indices, to_size(tuples.product()), data, first, last);
  const Shape strides = {data.product(first, last), 0};
  if (first > 0) kernels::spread_positions(positions.data<uint32_t>(), 1, tuples.dims(), strides.dims());
  gather(ctx, positions, 0, last, ctx.output_type(0).shape);
}

// The flat positions of the elements that are not zero, or not the empty string.
Tensor nonzero_positions(const Tensor& x) {
  Tensor flags;
  if (x.dtype() == DType::kString) {
    flags = Tensor(DType::kBool, x.shape());
    for (size_t i = 0; i < x.count(); ++i) flags.data<bool>()[i] = !x.string_at(i).empty();
  } else {
    flags = convert_fast(x, DType::kBool);
  }
  Tensor positions(DType::kUint32, {static_cast<Dim>(x.count())});
  return positions.view(
      {static_cast<Dim>(kernels::find_set(flags.data<uint8_t>(), x.count(), positions.data<uint32_t>()))});
}

void infer_compress(InferContext& ctx) {
  ctx.require_type(1, types(DType::kBool));
  ctx.require_rank(1, 1);
  Shape shape = ctx.has_attr("axis") ? ctx.shape(0) : Shape{kUnknownDim};
  if (shape.has_rank()) shape[resolve_axis(ctx.attributes().get_int("axis", 0), shape.rank())] = kUnknownDim;
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_compress(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Shape shape = ctx.output_type(0).shape;
  const size_t axis = resolve_axis(ctx.attributes().get_int("axis", 0), shape.rank());
  const size_t last = ctx.has_attr("axis") ? axis + 1 : x.rank();
  const Tensor positions = nonzero_positions(ctx.input(1));
  const Dim length = x.shape().product(axis, last);
  if (positions.count() > 0 && positions.span<uint32_t>().back() >= length) {
    reject("the condition selects element {}, but there are only {}", positions.span<uint32_t>().back(), length);
  }
  shape[axis] = positions.shape()[0];
  gather(ctx, positions, axis, last, shape);
}

void infer_non_zero(InferContext& ctx) {
  const Shape& x = ctx.shape(0);
  ctx.set_output(0, DType::kInt64, {x.has_rank() ? static_cast<Dim>(x.rank()) : kUnknownDim, kUnknownDim});
}

void run_non_zero(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor positions = nonzero_positions(x);
  Tensor& y = ctx.output(0, {static_cast<Dim>(x.rank()), positions.shape()[0]});
  for (size_t axis = x.rank(); axis-- > 0;) {
    const auto size = static_cast<uint32_t>(x.shape()[axis]);
    int64_t* coordinate = y.data<int64_t>() + axis * positions.count();
    for (uint32_t& position : positions.span<uint32_t>()) {
      *coordinate++ = position % size;
      position /= size;
    }
  }
}

void infer_reverse_sequence(InferContext& ctx) {
  const int64_t batch_axis = ctx.attr_int("batch_axis");
  const int64_t time_axis = ctx.attr_int("time_axis");
  if ((batch_axis != 0 && batch_axis != 1) || time_axis != 1 - batch_axis) {
    reject("expected batch_axis and time_axis to be 0 and 1 in some order, but got {} and {}", batch_axis, time_axis);
  }
  ctx.require_rank(0, 2, kMaxRank);
  ctx.require_type(1, kIndexTypes);
  ctx.require_shape(1, {ctx.shape(0).dim(batch_axis)});
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

void run_reverse_sequence(RunContext& ctx) {
  const Shape& x = ctx.input(0).shape();
  const int64_t time_axis = ctx.attr_int("time_axis");
  const size_t steps = x.size(time_axis);
  const size_t batch = x.size(1 - time_axis);
  Tensor positions(DType::kUint32, x.slice(0, 2));
  for (size_t b = 0; b < batch; ++b) {
    const int64_t given = ctx.input(1).int_at(b);
    if (given < 0 || given > x.dim(time_axis)) reject("sequence length {} is not in [0, {}]", given, steps);
    const auto length = static_cast<size_t>(given);
    const auto row = [&](size_t t) { return static_cast<uint32_t>(time_axis == 0 ? t * batch + b : b * steps + t); };
    for (size_t t = 0; t < steps; ++t) positions.data<uint32_t>()[row(t)] = row(t < length ? length - 1 - t : t);
  }
  gather(ctx, positions, 0, 2, x);
}

std::optional<size_t> table_channel_axis(const Attributes& attributes, size_t index, size_t) {
  return index == 0 && attributes.get_int("axis", 0) == 0 ? std::optional<size_t>(0) : std::nullopt;
}

constexpr OpDef kOps[] = {
    {.name = "Gather",
     .infer = infer_gather,
     .run = run_gather,
     .inputs = {2},
     .attributes = "axis=0",
     .traits = kMovesData | kSelects,
     .input_types = {.int64 = {1}},
     .symbolic_inputs = {0},
     .work = Work::kLookup,
     .weight_channel_axis = table_channel_axis},
    {.name = "GatherElements",
     .infer = infer_gather_elements,
     .run = run_gather_elements,
     .inputs = {2},
     .attributes = "axis=0",
     .traits = kMovesData | kSelects,
     .input_types = {.int64 = {1}}},
    {.name = "GatherND",
     .infer = infer_gather_nd,
     .run = run_gather_nd,
     .inputs = {2},
     .attributes = "batch_dims=0",
     .traits = kMovesData,
     .input_types = {.int64 = {1}},
     .work = Work::kLookup},
    {.name = "Compress",
     .infer = infer_compress,
     .run = run_compress,
     .inputs = {2},
     .attributes = "axis",
     .traits = kMovesData,
     .input_types = {.boolean = {1}}},
    {.name = "NonZero", .infer = infer_non_zero, .run = run_non_zero},
    {.name = "ReverseSequence",
     .infer = infer_reverse_sequence,
     .run = run_reverse_sequence,
     .inputs = {2},
     .attributes = "batch_axis=1 time_axis=0",
     .traits = kMovesData,
     .input_types = {.int64 = {1}}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
