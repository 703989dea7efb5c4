#include "kernels/reduction/reduce.h"

#include <limits>
#include <type_traits>

#include "core/convert.h"
#include "kernels/movement/copy.h"
#include "ops/elementwise/elementwise.h"
#include "ops/invoke.h"

namespace weft {
namespace {

using kernels::Reduction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Integers wrap.
template <class T>
T accumulate(Reduction reduction, T total, T x) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto a = static_cast<Wrapping>(total), b = static_cast<Wrapping>(x);
  switch (reduction) {
    case Reduction::kSum: return static_cast<T>(a + b);
    case Reduction::kSumOfMagnitudes: return static_cast<T>(x > 0 ? a + b : a - b);
    case Reduction::kSumOfSquares: return static_cast<T>(a + b * b);
    case Reduction::kProduct: return static_cast<T>(a * b);
    case Reduction::kMax: return x > total || x != x ? x : total;
    default: return x < total || x != x ? x : total;
  }
}

template <class T>
void reduce_plainly(Reduction reduction, const T* x, T* y, AxisSplit split) {
  const bool extreme = reduction >= Reduction::kMax;
  for (size_t batch = 0; batch < split.outer; ++batch, y += split.inner) {
    for (size_t i = 0; i < split.inner; ++i) y[i] = extreme ? x[i] : reduction == Reduction::kProduct ? 1 : 0;
    for (size_t row = 0; row < split.length; ++row) {
      for (size_t i = 0; i < split.inner; ++i) y[i] = accumulate(reduction, y[i], *x++);
    }
  }
}

Tensor reduce_axis(Reduction reduction, const Tensor& x, AxisSplit split) {
  Tensor y(x.dtype(), {static_cast<Dim>(split.outer), static_cast<Dim>(split.inner)});
  if (x.dtype() == DType::kFloat32) {
    kernels::reduce(reduction, x.data<float>(), y.data<float>(), split);
  } else if (x.dtype() == DType::kFloat64) {
    reduce_plainly(reduction, x.data<double>(), y.data<double>(), split);
  } else if (x.dtype() == DType::kInt64) {
    reduce_plainly(reduction, x.data<int64_t>(), y.data<int64_t>(), split);
  } else {
    reduce_plainly(reduction, x.data<uint64_t>(), y.data<uint64_t>(), split);
  }
  return y;
}

// Bit i stands for axis i.
using AxisMask = uint32_t;

bool has_axis(AxisMask mask, size_t axis) { return (mask >> axis & 1) != 0; }

Shape reduced_shape(const Shape& shape, AxisMask mask, bool keep_dims) {
  Shape result;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!has_axis(mask, axis) || keep_dims) result.push_back(has_axis(mask, axis) ? 1 : shape[axis]);
  }
  return result;
}

// Reduces each group of adjacent axes in turn, from the last, and keeps them with size 1. `x` may not be empty.
Tensor reduce_axes(Reduction reduction, const Tensor& x, AxisMask mask) {
  const Shape& shape = x.shape();
  Tensor y;
  size_t inner = 1, length = 1;
  for (size_t end = shape.rank();; --end) {
    if (end > 0 && (has_axis(mask, end - 1) || shape[end - 1] == 1)) {
      length *= static_cast<size_t>(shape[end - 1]);
      continue;
    }
    // Even with nothing to reduce, one pass must run to take squares or magnitudes.
    if (length > 1 || (end == 0 && !y)) {
      y = reduce_axis(reduction, y ? y : x, {shape.count(0, end), length, inner});
      reduction = kernels::continuation_of(reduction);
    }
    if (end == 0) return y.view(reduced_shape(shape, mask, true));
    inner *= static_cast<size_t>(shape[end - 1]);
    length = 1;
  }
}

// What follows the reduction. The last three need floats.
enum class Finish : uint8_t { kNone, kMean, kSqrt, kLog, kLogSumExp };

struct Row {
  const char* name;
  Reduction reduction;
  Finish finish;
  double empty;  // The result over no elements.
  ChannelsLast channels_last = ChannelsLast::kNone;
};

constexpr Row kRows[] = {
    {"ReduceSum", Reduction::kSum, Finish::kNone, 0, ChannelsLast::kReduction},
    {"ReduceMean", Reduction::kSum, Finish::kMean, std::numeric_limits<double>::quiet_NaN(), ChannelsLast::kReduction},
    {"ReduceSumSquare", Reduction::kSumOfSquares, Finish::kNone, 0},
    {"ReduceL1", Reduction::kSumOfMagnitudes, Finish::kNone, 0},
    {"ReduceL2", Reduction::kSumOfSquares, Finish::kSqrt, 0, ChannelsLast::kReduction},
    {"ReduceLogSum", Reduction::kSum, Finish::kLog, -kInfinity},
    {"ReduceLogSumExp", Reduction::kSum, Finish::kLogSumExp, -kInfinity},
    {"ReduceProd", Reduction::kProduct, Finish::kNone, 1},
    {"ReduceMax", Reduction::kMax, Finish::kNone, -kInfinity, ChannelsLast::kReduction},
    {"ReduceMin", Reduction::kMin, Finish::kNone, kInfinity, ChannelsLast::kReduction},
};

const Row& row_of(const OpContext& ctx);

AxisMask mask_of(const OpContext& ctx, std::span<const int64_t> axes, size_t rank) {
  if (axes.empty()) return ctx.attr_flag("noop_with_empty_axes") ? 0 : ~AxisMask{0};
  AxisMask mask = 0;
  for (const int64_t axis : axes) mask |= AxisMask{1} << resolve_axis(axis, rank);
  return mask;
}

Shape infer_shape(const InferContext& ctx) {
  const Shape& shape = ctx.shape(0);
  const bool keep_dims = ctx.attr_flag("keepdims");
  const Shape axes = ctx.has_input(1) ? ctx.dims(1) : Shape();
  bool known = axes.has_rank();
  for (const Dim axis : axes) known = known && is_known(axis);
  if (!shape.has_rank()) return known && axes.rank() == 0 && !keep_dims && mask_of(ctx, {}, 0) != 0 ? Shape() : shape;
  if (known || ctx.constant(1) != nullptr)
    return reduced_shape(shape, mask_of(ctx, axes.dims(), shape.rank()), keep_dims);
  if (keep_dims) return Shape::filled(shape.rank(), kUnknownDim);
  // Two axes may turn out to be the same.
  return axes.rank() == 1 && shape.rank() > 0 ? Shape::filled(shape.rank() - 1, kUnknownDim) : Shape::unknown_rank();
}

void infer_reduce(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes | (row_of(ctx).reduction >= Reduction::kMax ? types(DType::kBool) : 0));
  ctx.require_type(1, kIndexTypes);
  ctx.set_output(0, ctx.dtype(0), infer_shape(ctx));
}

// An integer's infinities are the ends of its range.
Tensor empty_result(const Row& row, DType dtype) {
  if (is_in(dtype, kFloatTypes) || row.empty == 1) return Tensor::scalar(dtype, row.empty);
  const uint64_t lowest = is_in(dtype, kSignedTypes) ? uint64_t{1} << (bits_of(dtype) - 1) : 0;
  const uint64_t bits = row.empty < 0 ? lowest : row.empty > 0 ? ~lowest : 0;
  return convert(Tensor::from_data(DType::kUint64, {}, &bits), dtype);
}

DType working_type(const Row& row, DType dtype) {
  if (is_in(dtype, kFloatTypes)) return dtype;
  if (row.finish > Finish::kMean) return DType::kFloat64;
  // Exact, and it has kernels.
  if (row.reduction >= Reduction::kMax && width_of(dtype) <= 2) return DType::kFloat32;
  return dtype == DType::kUint64 ? dtype : DType::kInt64;
}

Tensor log_sum_exp(RunContext& ctx, const Tensor& x, AxisMask mask) {
  // Subtracting the maximum keeps exp from overflowing. It must be finite, or infinite elements would give NaN.
  const double largest =
      x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Tensor top = ctx.apply("Clip", {reduce_axes(Reduction::kMax, x, mask), Tensor::scalar(x.dtype(), -largest),
                                        Tensor::scalar(x.dtype(), largest)});
  const Tensor sum = reduce_axes(Reduction::kSum, ctx.apply("Exp", {ctx.apply("Sub", {x, top})}), mask);
  return ctx.apply("Add", {ctx.apply("Log", {sum}), top});
}

void run_reduce(RunContext& ctx) {
  const Row& row = row_of(ctx);
  const DType dtype = ctx.input(0).dtype();
  if (ctx.input(0).count() == 0) {
    Tensor& y = ctx.output(0);
    return kernels::fill(y.data(), empty_result(row, dtype).data(), y.count(), width_of(dtype));
  }
  const Tensor x = convert_fast(ctx.input(0), working_type(row, dtype));
  const AxisMask mask = mask_of(ctx, ctx.has_input(1) ? ctx.input(1).to_ints() : std::vector<int64_t>(), x.rank());
  Tensor y = row.finish == Finish::kLogSumExp ? log_sum_exp(ctx, x, mask) : reduce_axes(row.reduction, x, mask);
  if (row.finish == Finish::kMean) {
    const size_t length = x.count() / y.count();
    y = ctx.apply("Div", {y, Tensor::scalar(y.dtype(), static_cast<double>(length))});
  }
  if (row.finish == Finish::kSqrt || row.finish == Finish::kLog) {
    y = ctx.apply(row.finish == Finish::kSqrt ? "Sqrt" : "Log", {y});
  }
  ctx.set_output(0, convert_fast(y, dtype).view(ctx.output_type(0).shape));
}

constexpr auto kOps = define_ops<Row>(kRows, [](const Row& row) -> OpDef {
  return {.name = row.name,
          .infer = infer_reduce,
          .run = run_reduce,
          .inputs = {1, 2},
          .attributes = "keepdims=1 noop_with_empty_axes=0",
          .widen = kWidenHalves,
          .input_types = {.int64_list = {1}},
          .infer_reads = {1},
          .channels_last = row.channels_last};
});
const OpRegistration kRegistered(kOps);

const Row& row_of(const OpContext& ctx) { return kRows[&ctx.op() - kOps.data()]; }

}  // namespace
}  // namespace weft
