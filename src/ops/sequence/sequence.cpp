// Sequences and optionals.
#include <algorithm>

#include "ops/context.h"
#include "ops/control/join_types.h"
#include "ops/movement/int_list.h"
#include "ops/movement/strided.h"

namespace weft {
namespace {

void require_kind(const InferContext& ctx, size_t index, ValueKind kind) {
  if (!ctx.has_input(index)) reject("input {} is missing", index);
  if (ctx.input(index).kind != ValueKind::kNone && ctx.input(index).kind != kind) {
    reject("input {} is {}: expected a {}", index, ctx.input(index),
           kind == ValueKind::kTensor ? "tensor" : "sequence");
  }
}

// Input 0 is a sequence, and input `position`, if given, an index into it.
void check_access(const InferContext& ctx, size_t position) {
  require_kind(ctx, 0, ValueKind::kSequence);
  ctx.require_type(position, kIndexTypes);
  ctx.require_scalar(position);
}

// An index into input 0, which may be up to `extra_places` past its last item. The last place, if it is omitted.
size_t position_in(RunContext& ctx, size_t input, size_t extra_places = 0) {
  const auto length = static_cast<int64_t>(ctx.input_value(0).items().size());
  const int64_t places = length + static_cast<int64_t>(extra_places);
  const int64_t position = ctx.has_input(input) ? ctx.input(input).int_at(0) : places - 1;
  if (position < -length || position >= places) {
    reject("position {} is out of range for a sequence of {}", position, length);
  }
  return static_cast<size_t>(position < 0 ? position + length : position);
}

void set_sequence(RunContext& ctx, std::vector<Value>& items) {
  ctx.set_output(0, Value::sequence(ctx.output_type(0).dtype, std::move(items)));
}

void infer_sequence_empty(InferContext& ctx) {
  const DType dtype = dtype_from_onnx(ctx.attr_int("dtype"));
  if (dtype == DType::kUnknown) reject("dtype must not be 0");
  ctx.set_output(0, ValueType::sequence(dtype));
}

void infer_sequence_construct(InferContext& ctx) {
  Shape shape = ctx.shape(0);
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    require_kind(ctx, i, ValueKind::kTensor);
    shape = join_shapes(shape, ctx.shape(i));
  }
  ctx.set_output(0, ValueType::sequence(ctx.require_same_type(0, ctx.input_count(), kAllTypes), shape));
}

void run_sequence_construct(RunContext& ctx) {
  std::vector<Value> items(ctx.input_count());
  for (size_t i = 0; i < items.size(); ++i) items[i] = ctx.input_value(i);
  set_sequence(ctx, items);
}

void infer_sequence_insert(InferContext& ctx) {
  check_access(ctx, 2);
  require_kind(ctx, 1, ValueKind::kTensor);
  if (ctx.input(0).key != DType::kUnknown) reject("cannot insert a tensor into a {}", ctx.input(0));
  ctx.set_output(0,
                 ValueType::sequence(ctx.require_same_type(0, 2, kAllTypes), join_shapes(ctx.shape(0), ctx.shape(1))));
}

void run_sequence_insert(RunContext& ctx) {
  const size_t position = position_in(ctx, 2, 1);
  std::vector<Value> items = ctx.input_value(0).take_items();
  items.emplace_back();
  for (size_t i = items.size() - 1; i > position; --i) items[i] = std::move(items[i - 1]);
  items[position] = ctx.input_value(1);
  set_sequence(ctx, items);
}

void infer_sequence_erase(InferContext& ctx) {
  check_access(ctx, 1);
  ValueType type = ctx.input(0);
  type.kind = ValueKind::kSequence;
  type.optional = false;
  ctx.set_output(0, type);
}

void run_sequence_erase(RunContext& ctx) {
  const size_t position = position_in(ctx, 1);
  std::vector<Value> items = ctx.input_value(0).take_items();
  items.erase(items.begin() + static_cast<ptrdiff_t>(position));
  set_sequence(ctx, items);
}

void infer_sequence_at(InferContext& ctx) {
  check_access(ctx, 1);
  require_kind(ctx, 1, ValueKind::kTensor);
  ValueType type = ctx.input(0);
  if (type.kind != ValueKind::kNone) type.kind = type.key == DType::kUnknown ? ValueKind::kTensor : ValueKind::kMap;
  type.optional = false;
  ctx.set_output(0, type);
}

void run_sequence_at(RunContext& ctx) { ctx.set_output(0, ctx.input_value(0).items()[position_in(ctx, 1)]); }

void infer_sequence_length(InferContext& ctx) {
  require_kind(ctx, 0, ValueKind::kSequence);
  ctx.set_output(0, DType::kInt64, {});
}

void run_sequence_length(RunContext& ctx) {
  *ctx.output(0).data<int64_t>() = static_cast<int64_t>(ctx.input_value(0).items().size());
}

void infer_split_to_sequence(InferContext& ctx) {
  const IntList sizes(ctx, 1);
  const bool is_scalar = ctx.shape(1) == Shape();
  if (is_scalar && is_known(sizes[0]) && sizes[0] < 1) reject("expected a positive split, but got {}", sizes[0]);
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) {
    const size_t axis = resolve_axis(ctx.attr_int("axis"), shape.rank());
    if (ctx.shape(1).rank() == 1) require_parts(sizes, shape[axis]);
    shape[axis] = sizes.present() ? kUnknownDim : 1;
    if (!sizes.present() && !ctx.attr_flag("keepdims")) shape.erase(axis);
  }
  ctx.set_output(0, ValueType::sequence(ctx.dtype(0), shape));
}

void run_split_to_sequence(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const size_t axis = resolve_axis(ctx.attr_int("axis"), x.rank());
  const Dim total = x.shape()[axis];
  const IntList sizes(ctx, 1);
  const bool is_list = sizes.present() && ctx.input(1).rank() == 1;
  const bool drops_axis = ctx.output_type(0).shape.rank() < x.rank();
  const Dim share = sizes.present() && !is_list ? sizes[0] : 1;
  const Dim count = is_list ? static_cast<Dim>(sizes.size()) : ceil_div(total, share);
  if (count > kMaxTensorBytes / static_cast<Dim>(2 * sizeof(Value))) {
    fail(ErrorCode::kLimit, "a sequence of {} tensors is too long", count);
  }
  std::vector<Value> items(static_cast<size_t>(count));
  Dim start = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const Dim length = is_list ? sizes[i] : std::min(share, total - start);
    items[i] = drops_axis ? select_axis(x, axis, start) : slice_axis(x, axis, start, length);
    start += length;
  }
  set_sequence(ctx, items);
}

void infer_concat_from_sequence(InferContext& ctx) {
  require_kind(ctx, 0, ValueKind::kSequence);
  const int64_t axis = ctx.attr_int("axis");
  Shape shape = ctx.shape(0);
  if (shape.has_rank() && ctx.attr_flag("new_axis")) {
    shape.insert(resolve_axis(axis, shape.rank() + 1), kUnknownDim);
  } else if (shape.has_rank()) {
    shape[resolve_axis(axis, shape.rank())] = kUnknownDim;
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

void run_concat_from_sequence(RunContext& ctx) {
  const std::span<const Value> items = ctx.input_value(0).items();
  if (items.empty()) reject("the sequence is empty");
  const auto part = [&](size_t i) -> const Tensor& { return items[i].tensor(); };
  const bool stacks = ctx.attr_flag("new_axis");
  const size_t axis = resolve_axis(ctx.attr_int("axis"), part(0).rank() + (stacks ? 1 : 0));
  Shape shape = part(0).shape();
  for (size_t i = 1; i < items.size(); ++i) {
    require_alike(part(0), part(i), stacks);
    if (!stacks) shape = concatenated_shape(shape, part(i).shape(), static_cast<int64_t>(axis));
  }
  if (stacks) shape.insert(axis, static_cast<Dim>(items.size()));
  ctx.set_output(0, concatenate(items.size(), part, shape, axis));
}

void infer_optional(InferContext& ctx) {
  ValueType type = ctx.input(0);
  if (!ctx.has_input(0) && ctx.has_attr("type")) {
    type = ctx.attr("type").as_type();
    type.shape = Shape::unknown_rank();
  }
  type.optional = true;
  ctx.set_output(0, type);
}

// An optional that holds something is that thing.
void run_optional(RunContext& ctx) {
  if (ctx.has_input(0)) ctx.set_output(0, std::move(ctx.input_value(0)));
}

void infer_optional_has_element(InferContext& ctx) { ctx.set_output(0, DType::kBool, {}); }

void run_optional_has_element(RunContext& ctx) { *ctx.output(0).data<bool>() = ctx.has_input(0); }

void infer_optional_get_element(InferContext& ctx) {
  if (!ctx.has_input(0)) reject("the optional is empty");
  ValueType type = ctx.input(0);
  type.optional = false;
  ctx.set_output(0, type);
}

constexpr OpDef kOps[] = {
    {.name = "SequenceEmpty",
     .infer = infer_sequence_empty,
     .run = run_sequence_construct,
     .inputs = {0},
     .attributes = "dtype=1"},
    {.name = "SequenceConstruct",
     .infer = infer_sequence_construct,
     .run = run_sequence_construct,
     .inputs = {1, kVariadic}},
    {.name = "SequenceInsert",
     .infer = infer_sequence_insert,
     .run = run_sequence_insert,
     .inputs = {2, 3},
     .traits = kAnyValues,
     .input_types = {.int64 = {2}}},
    {.name = "SequenceErase",
     .infer = infer_sequence_erase,
     .run = run_sequence_erase,
     .inputs = {1, 2},
     .traits = kAnyValues,
     .input_types = {.int64 = {1}}},
    {.name = "SequenceAt",
     .infer = infer_sequence_at,
     .run = run_sequence_at,
     .inputs = {2},
     .traits = kAnyValues,
     .input_types = {.int64 = {1}}},
    {.name = "SequenceLength", .infer = infer_sequence_length, .run = run_sequence_length, .traits = kAnyValues},
    {.name = "SplitToSequence",
     .infer = infer_split_to_sequence,
     .run = run_split_to_sequence,
     .inputs = {1, 2},
     .attributes = "axis=0 keepdims=1",
     .input_types = {.int64 = {1}},
     .infer_reads = {1}},
    {.name = "ConcatFromSequence",
     .infer = infer_concat_from_sequence,
     .run = run_concat_from_sequence,
     .attributes = "axis new_axis=0",
     .traits = kAnyValues},
    {.name = "Optional",
     .infer = infer_optional,
     .run = run_optional,
     .inputs = {0, 1},
     .attributes = "type",
     .traits = kAnyValues},
    {.name = "OptionalHasElement",
     .infer = infer_optional_has_element,
     .run = run_optional_has_element,
     .inputs = {0, 1},
     .traits = kAnyValues},
    {.name = "OptionalGetElement", .infer = infer_optional_get_element, .run = run_optional, .traits = kAnyValues},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
