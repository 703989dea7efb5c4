#include <algorithm>
#include <cstring>

#include "core/parallel.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/softmax.h"
#include "ops/context.h"

// Operators that work on each line along one axis.
namespace weft {
namespace {

AxisSplit split_of(const RunContext& ctx, int64_t axis) {
  const Shape& shape = ctx.input(0).shape();
  return split_at_axis(shape, resolve_axis(axis, shape.rank()));
}

template <class T>
void find_plainly(const T* x, int64_t* y, AxisSplit split, kernels::ArgOptions options) {
  for (size_t line = 0; line < split.outer * split.inner; ++line) {
    const T* values = x + line / split.inner * split.length * split.inner + line % split.inner;
    size_t best = options.last ? split.length - 1 : 0;
    for (size_t step = 1; step < split.length; ++step) {
      const size_t i = options.last ? split.length - 1 - step : step;
      const T value = values[i * split.inner], record = values[best * split.inner];
      if (record == record && !(options.smallest ? value >= record : value <= record)) best = i;
    }
    y[line] = static_cast<int64_t>(best);
  }
}

void find_extremes(const Tensor& x, int64_t* y, AxisSplit split, kernels::ArgOptions options) {
  if (x.dtype() == DType::kFloat32) return kernels::arg_extreme(x.data<float>(), y, split, options);
  if (x.dtype() == DType::kFloat64) return find_plainly(x.data<double>(), y, split, options);
  if (x.dtype() == DType::kInt64) return find_plainly(x.data<int64_t>(), y, split, options);
  find_plainly(x.data<uint64_t>(), y, split, options);
}

void infer_arg(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes);
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) {
    const size_t axis = resolve_axis(ctx.attr_int("axis"), shape.rank());
    shape[axis] = 1;
    if (!ctx.attr_flag("keepdims")) shape.erase(axis);
  }
  ctx.set_output(0, DType::kInt64, shape);
}

void run_arg(RunContext& ctx, bool smallest) {
  const AxisSplit split = split_of(ctx, ctx.attr_int("axis"));
  if (split.length == 0) reject("axis {} has no element to choose", ctx.attr_int("axis"));
  find_extremes(ctx.input(0), ctx.output(0).data<int64_t>(), split, {smallest, ctx.attr_flag("select_last_index")});
}

void infer_softmax(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  if (ctx.shape(0).has_rank()) resolve_axis(ctx.attr_int("axis"), ctx.shape(0).rank());
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

Tensor softmax_from_parts(RunContext& ctx, bool logarithm) {
  const Tensor axis = Tensor::scalar(DType::kInt64, static_cast<double>(ctx.attr_int("axis"))).view({1});
  const Tensor shifted = ctx.apply("Sub", {ctx.input(0), ctx.apply("ReduceMax", {ctx.input(0), axis})});
  const Tensor powers = ctx.apply("Exp", {shifted});
  const Tensor total = ctx.apply(logarithm ? "ReduceLogSum" : "ReduceSum", {powers, axis});
  return ctx.apply(logarithm ? "Sub" : "Div", {logarithm ? shifted : powers, total});
}

void run_softmax(RunContext& ctx, bool logarithm) {
  if (ctx.input(0).dtype() != DType::kFloat32) return ctx.set_output(0, softmax_from_parts(ctx, logarithm));
  const auto [outer, length, inner] = split_of(ctx, ctx.attr_int("axis"));
  const float* x = ctx.input(0).data<float>();
  float* y = ctx.output(0).data<float>();
  constexpr size_t kColumns = 64;
  const size_t blocks = ceil_div(inner, kColumns);
  parallel_for(outer * blocks, 4 * length * std::min(inner, kColumns), [&](size_t begin, size_t end) {
    for (size_t task = begin; task < end; ++task) {
      if (inner == 1) {
        (logarithm ? kernels::log_softmax_row : kernels::softmax_row)(x + task * length, y + task * length, length);
        continue;
      }
      const size_t column = task % blocks * kColumns, start = task / blocks * length * inner + column;
      kernels::softmax_columns(x + start, y + start, length, std::min(kColumns, inner - column), inner, logarithm);
    }
  });
}

void run_hardmax(RunContext& ctx) {
  const AxisSplit split = split_of(ctx, ctx.attr_int("axis"));
  const size_t lines = split.outer * split.inner;
  Tensor winners(DType::kInt64, {static_cast<Dim>(lines)});
  find_extremes(ctx.input(0), winners.data<int64_t>(), split, {});
  Tensor& y = ctx.output(0);
  std::memset(y.data(), 0, y.bytes());
  const Tensor one = Tensor::scalar(y.dtype(), 1);
  const size_t width = one.bytes();
  for (size_t line = 0; line < lines; ++line) {
    const size_t row = line / split.inner * split.length + static_cast<size_t>(winners.data<int64_t>()[line]);
    std::memcpy(y.data() + (row * split.inner + line % split.inner) * width, one.data(), width);
  }
}

void infer_cumulative(InferContext& ctx) {
  ctx.require_type(0, kNumberTypes);
  ctx.require_type(1, kIndexTypes);
  ctx.require_scalar(1);
  const std::optional<int64_t> axis = ctx.constant_int(1);
  if (axis && ctx.shape(0).has_rank()) resolve_axis(*axis, ctx.shape(0).rank());
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

struct ScanOptions {
  bool product, exclusive, reverse;
};

template <class T>
void scan(const T* x, T* y, AxisSplit split, ScanOptions options) {
  // Unsigned, so that it wraps to a step back.
  const size_t step = options.reverse ? 0 - split.inner : split.inner;
  const size_t lag = options.exclusive ? step : 0;
  const T identity = options.product ? 1 : 0;
  for (size_t batch = 0; batch < split.outer; ++batch) {
    size_t row = (batch * split.length + (options.reverse ? split.length - 1 : 0)) * split.inner;
    for (size_t i = row; i < row + split.inner; ++i) y[i] = options.exclusive ? identity : x[i];
    for (size_t done = 1; done < split.length; ++done) {
      row += step;
      for (size_t i = row; i < row + split.inner; ++i) {
        y[i] = options.product ? y[i - step] * x[i - lag] : y[i - step] + x[i - lag];
      }
    }
  }
}

void run_cumulative(RunContext& ctx, bool product) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  const AxisSplit split = split_of(ctx, ctx.input(1).int_at(0));
  const ScanOptions options = {product, ctx.attr_flag("exclusive"), ctx.attr_flag("reverse")};
  if (x.dtype() == DType::kFloat32) return scan(x.data<float>(), y.data<float>(), split, options);
  if (x.dtype() == DType::kFloat64) return scan(x.data<double>(), y.data<double>(), split, options);
  scan(x.data<uint64_t>(), y.data<uint64_t>(), split, options);
}

template <void Run(RunContext&, bool), bool Flag>
void run_with(RunContext& ctx) {
  Run(ctx, Flag);
}

constexpr OpDef define_arg(const char* name, void (*run)(RunContext&)) {
  return {.name = name,
          .infer = infer_arg,
          .run = run,
          .attributes = "axis=0 keepdims=1 select_last_index=0",
          .widen = kWidenHalves | kWidenIntegers};
}

constexpr OpDef define_softmax(const char* name, void (*run)(RunContext&)) {
  return {.name = name,
          .infer = infer_softmax,
          .run = run,
          .attributes = "axis=-1",
          .widen = kWidenHalves,
          .in_place = 1,
          .channels_last = ChannelsLast::kAlongAxis};
}

constexpr OpDef define_cumulative(const char* name, void (*run)(RunContext&)) {
  return {.name = name,
          .infer = infer_cumulative,
          .run = run,
          .inputs = {2},
          .attributes = "exclusive=0 reverse=0",
          .widen = kWidenHalves | kWidenIntegers,
          .input_types = {.int64 = {1}},
          .infer_reads = {1}};
}

constexpr OpDef kOps[] = {
    define_arg("ArgMax", run_with<run_arg, false>),
    define_arg("ArgMin", run_with<run_arg, true>),
    define_softmax("Softmax", run_with<run_softmax, false>),
    define_softmax("LogSoftmax", run_with<run_softmax, true>),
    {.name = "Hardmax",
     .infer = infer_softmax,
     .run = run_hardmax,
     .attributes = "axis=-1",
     .widen = kWidenHalves,
     .traits = kStepwise,
     .in_place = 1},
    define_cumulative("CumSum", run_with<run_cumulative, false>),
    define_cumulative("CumProd", run_with<run_cumulative, true>),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
