// Operators that order elements.
#include <algorithm>

#include "kernels/reduction/rank.h"
#include "ops/context.h"
#include "ops/invoke.h"
#include "ops/movement/int_list.h"
#include "ops/movement/positions.h"
#include "ops/movement/strided.h"
#include "ops/text/vocabulary.h"

namespace weft {
namespace {

void infer_top_k(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes);
  ctx.require_scalar(1);
  const Dim k = IntList(ctx, 1)[0];
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) {
    Dim& length = shape[resolve_axis(ctx.attr_int("axis"), shape.rank())];
    if (is_known(k) && (k < 0 || (is_known(length) && k > length))) {
      reject("cannot take the top {} along axis {} of {}", k, ctx.attr_int("axis"), shape);
    }
    length = k;
  }
  ctx.set_output(0, ctx.dtype(0), shape);
  ctx.set_output(1, DType::kInt64, shape);
}

// The results are always sorted, which sorted=0 allows.
void run_top_k(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const size_t axis = resolve_axis(ctx.attr_int("axis"), x.rank());
  Tensor& values = ctx.output(0);
  Tensor indices(DType::kInt64, values.shape());
  kernels::top_k(x.data(), x.dtype(), split_at_axis(x.shape(), axis), static_cast<size_t>(values.shape()[axis]),
                 ctx.attr_flag("largest"), values.data(), indices.data<int64_t>());
  ctx.set_output(1, std::move(indices));
}

void infer_unique(InferContext& ctx) {
  Shape shape = {kUnknownDim};
  Dim length = ctx.shape(0).product();
  if (ctx.has_attr("axis")) {
    shape = ctx.shape(0);
    if (shape.has_rank()) length = std::exchange(shape[resolve_axis(ctx.attr_int("axis"), shape.rank())], kUnknownDim);
  }
  ctx.set_output(0, ctx.dtype(0), shape);
  ctx.set_output(1, DType::kInt64, {kUnknownDim});
  ctx.set_output(2, DType::kInt64, {length});
  ctx.set_output(3, DType::kInt64, {kUnknownDim});
}

Tensor sort_keys(const Tensor& x) {
  Tensor keys(DType::kUint64, x.shape());
  if (x.dtype() == DType::kString) {
    const Vocabulary words(x);
    for (size_t i = 0; i < x.count(); ++i) keys.data<uint64_t>()[i] = words.find(x.string_at(i));
  } else {
    const Tensor wide = convert_fast(x, arithmetic_type(x.dtype()));
    kernels::make_keys(wide.data(), wide.dtype(), keys.data<uint64_t>(), x.count());
  }
  return keys;
}

// The slices along an axis, sorted and matched with their equals.
struct SortedSlices {
  SortedSlices(const Tensor& x, size_t axis)
      : order(DType::kUint32, {x.shape()[axis]}), first(DType::kUint32, {x.shape()[axis]}) {
    const Tensor keys = sort_keys(move_axis(x, axis, 0));
    // The sort goes through the columns even if there is no row, and an empty tensor can have billions.
    const size_t columns = keys.count() == 0 ? 0 : keys.shape().count(1);
    auto* sorted = order.data<uint32_t>();
    kernels::sort_rows(keys.data<uint64_t>(), order.count(), columns, sorted);
    const auto row = [&](uint32_t index) { return keys.data<uint64_t>() + index * columns; };
    for (size_t i = 0, leader = 0; i < order.count(); ++i) {
      if (!std::equal(row(sorted[i]), row(sorted[i]) + columns, row(sorted[leader]))) leader = i;
      first.data<uint32_t>()[sorted[i]] = sorted[leader];
    }
  }

  Tensor order;  // Slice indices, smallest slice first.
  Tensor first;  // For each slice, the index of the first that equals it.
};

void run_unique(RunContext& ctx) {
  const Tensor x = ctx.has_attr("axis") ? ctx.input(0) : ctx.input(0).view({ctx.input(0).shape().product()});
  const size_t axis = resolve_axis(ctx.attributes().get_int("axis", 0), x.rank());
  const SortedSlices slices(x, axis);
  const Shape all = slices.order.shape();
  Tensor indices(DType::kInt64, all);
  Tensor inverse(DType::kInt64, all);
  Tensor counts = Tensor::zeros(DType::kInt64, all);
  const bool sorted = ctx.attr_flag("sorted");
  Dim found = 0;
  // In either order, a slice comes after the first one that equals it.
  for (size_t i = 0; i < slices.order.count(); ++i) {
    const size_t slice = sorted ? slices.order.data<uint32_t>()[i] : i;
    const size_t first = slices.first.data<uint32_t>()[slice];
    if (first == slice) indices.data<int64_t>()[found] = static_cast<int64_t>(slice);
    const int64_t group = first == slice ? found++ : inverse.data<int64_t>()[first];
    inverse.data<int64_t>()[slice] = group;
    ++counts.data<int64_t>()[group];
  }
  indices = indices.view({found});
  ctx.set_output(0, ctx.apply("Gather", {x, indices}, Attributes().set_int("axis", static_cast<int64_t>(axis))));
  ctx.set_output(1, indices);
  ctx.set_output(2, inverse);
  ctx.set_output(3, counts.view({found}));
}

constexpr OpDef kOps[] = {
    {.name = "TopK",
     .infer = infer_top_k,
     .run = run_top_k,
     .inputs = {2},
     .outputs = {1, 2},
     .attributes = "axis=-1 largest=1 sorted=1",
     .widen = kWidenHalves | kWidenIntegers,
     .traits = kStepwise | kGivesAllOutputs,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1}},
    {.name = "Unique",
     .infer = infer_unique,
     .run = run_unique,
     .outputs = {1, 4},
     .attributes = "axis sorted=1",
     .traits = kStepwise | kExtraOutputs | kGivesAllOutputs},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
