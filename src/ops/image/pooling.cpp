#include "kernels/image/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.h"
#include "ops/invoke.h"
#include "ops/window.h"

namespace weft {
namespace {

using kernels::PoolAxis;
using kernels::PoolSpan;

constexpr TypeSet kByteTypes = types(DType::kInt8, DType::kUint8);

constexpr PoolSpan kOnlyElement{0, 1, 1};
constexpr PoolAxis kNoAxis{1, 1, 1, 1, &kOnlyElement};

enum class Reduction : uint8_t { kAverage, kMax, kNorm };

// Each pooling operator has only some of the flags.
bool flag(const OpContext& ctx, const char* name) { return ctx.attributes().get_int(name, 0) != 0; }

Window pool_window(const OpContext& ctx, const Shape& x) {
  return resolve_window(ctx, spatial_dims(x, flag(ctx, "channels_last")), Shape(ctx.attr("kernel_shape").as_ints()),
                        flag(ctx, "ceil_mode") ? Overhang::kLast : Overhang::kFirst);
}

Shape pooled_shape(const InferContext& ctx) {
  const size_t rank = ctx.attr("kernel_shape").as_ints().size() + 2;
  if (rank == 2) reject("kernel_shape is empty");
  ctx.require_rank(0, rank);
  if (ctx.has_attr("p") && !(ctx.attr_float("p") > 0)) reject("expected a positive p, got {}", ctx.attr_float("p"));
  const Shape x = ctx.shape(0).has_rank() ? ctx.shape(0) : Shape::filled(rank, kUnknownDim);
  const bool channels_last = flag(ctx, "channels_last");
  return image_shape(x[0], channel_dim(x, channels_last), pool_window(ctx, x).output, channels_last);
}

void infer_pool(InferContext& ctx, TypeSet allowed) {
  ctx.require_type(0, allowed);
  const Shape y = pooled_shape(ctx);
  ctx.set_output(0, ctx.dtype(0), y);
  ctx.set_output(1, DType::kInt64, y);
}

void infer_float_pool(InferContext& ctx) { infer_pool(ctx, kFloatTypes); }
void infer_max_pool(InferContext& ctx) { infer_pool(ctx, kFloatTypes | kByteTypes); }

// Where each window meets the input, along every axis.
class Spans {
 public:
  Spans(const Window& w, bool count_padding) {
    int64_t total = 0;
    for (const Dim size : w.output) total += size;
    table_ = Buffer::of<PoolSpan>(total);
    auto* span = table_.data<PoolSpan>();
    for (size_t axis = 0; axis < w.input.rank(); ++axis) {
      const Dim input = w.input[axis], dilation = w.dilations[axis];
      axes_[axis] = {w.input.size(axis), w.output.size(axis), w.strides.size(axis), w.dilations.size(axis), span};
      for (Dim position = 0; position < w.output[axis]; ++position) {
        const Dim start = position * w.strides[axis] - w.pads_begin[axis];
        const auto taps_before = [&](Dim limit) {
          return std::clamp<Dim>(ceil_div(limit - start, dilation), 0, w.kernel[axis]);
        };
        const Dim skipped = taps_before(0), taps = taps_before(input) - skipped;
        // What ceil_mode adds beyond the padding never counts.
        const Dim divisor = count_padding ? taps_before(input + w.pads_end[axis]) : taps;
        *span++ = {static_cast<uint32_t>(taps == 0 ? 0 : start + skipped * dilation), static_cast<uint32_t>(taps),
                   static_cast<uint32_t>(std::max<Dim>(divisor, 1))};
      }
    }
  }

  const PoolAxis& operator[](size_t axis) const { return axes_[axis]; }

 private:
  Buffer table_;
  PoolAxis axes_[kMaxRank];
};

// Averages and maxima are separable, so any rank is pooled two axes at a time.
void pool_with_kernel(RunContext& ctx, const Window& w, const Spans& spans, kernels::Pool::Kind kind) {
  const size_t first_spatial = flag(ctx, "channels_last") ? 1 : 2;
  Tensor x = ctx.input(0);
  for (size_t axis = 0, rank = w.input.rank(); axis < rank; axis += 2) {
    const size_t begin = first_spatial + axis, end = first_spatial + std::min(axis + 2, rank);
    Shape shape = x.shape();
    for (size_t i = begin; i < end; ++i) shape[i] = w.output[i - first_spatial];
    Tensor y = axis + 2 >= rank ? ctx.output(0) : Tensor(x.dtype(), shape);
    kernels::Pool pool{kind, x.data(), y.data(), shape.count(0, begin), shape.count(end), kNoAxis, spans[axis]};
    // Only rows are shared among threads, and only columns are vectorised when pixels are narrow.
    if (end - begin == 2 || pool.channels >= 16) {
      pool.rows = spans[axis];
      pool.columns = end - begin == 2 ? spans[axis + 1] : kNoAxis;
    }
    kernels::pool(pool);
    x = std::move(y);
  }
}

// One window of one channels-first plane, in float64.
struct PlainPool {
  const Window& window;
  const Spans& spans;
  Reduction reduction;
  double p;
  Shape strides, index_strides;

  // Sets `index` to where in the plane the maximum is, or to -1.
  double reduce(const double* plane, const Shape& position, int64_t& index) const {
    const size_t rank = position.rank();
    Shape taps = position, tap = Shape::filled(rank, 0);
    double divisor = 1, result = reduction == Reduction::kMax ? -std::numeric_limits<double>::infinity() : 0;
    index = -1;
    for (size_t axis = 0; axis < rank; ++axis) {
      const PoolSpan& span = spans[axis].spans[position[axis]];
      if (span.taps == 0) return result;
      taps[axis] = span.taps;
      divisor *= span.divisor;
    }
    do {
      Dim offset = 0, tap_index = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        const Dim at = spans[axis].spans[position[axis]].first + tap[axis] * window.dilations[axis];
        offset += at * strides[axis];
        tap_index += at * index_strides[axis];
      }
      const double value = plane[offset];
      if (reduction == Reduction::kAverage) {
        result += value;
      } else if (reduction == Reduction::kNorm) {
        result += p == 2 ? value * value : std::pow(std::abs(value), p);
      } else if (index < 0 || (!(value <= result) && !std::isnan(result))) {
        result = value;
        index = tap_index;
      }
    } while (next_index(tap, taps));
    if (reduction == Reduction::kNorm) return std::pow(result, 1 / p);
    return reduction == Reduction::kAverage ? result / divisor : result;
  }
};

void pool_plainly(RunContext& ctx, const Window& w, const Spans& spans, Reduction reduction) {
  const bool channels_last = flag(ctx, "channels_last");
  const Tensor x = convert_fast(channels_last ? to_channels_first(ctx.input(0)) : ctx.input(0), DType::kFloat64);
  Tensor y(DType::kFloat64, image_shape(x.shape()[0], x.shape()[1], w.output, false));
  int64_t* indices = ctx.output_count() > 1 ? ctx.output(1).data<int64_t>() : nullptr;
  PlainPool pool{w, spans, reduction, ctx.attributes().get_float("p", 2), w.input.strides(), w.input.strides()};
  if (flag(ctx, "storage_order")) {
    for (size_t axis = 0; axis < w.input.rank(); ++axis) pool.index_strides[axis] = w.input.product(0, axis);
  }
  const size_t plane_in = w.input.count(), plane_out = w.output.count();
  parallel_for(y.shape().count(0, 2), plane_in + plane_out, [&](size_t begin, size_t end) {
    Shape position = Shape::filled(w.output.rank(), 0);
    for (size_t i = begin * plane_out; i < end * plane_out; ++i) {
      const size_t plane = i / plane_out * plane_in;
      int64_t index = 0;
      y.data<double>()[i] = pool.reduce(x.data<double>() + plane, position, index);
      if (indices != nullptr) indices[i] = index < 0 ? index : index + static_cast<int64_t>(plane);
      next_index(position, w.output);
    }
  });
  ctx.set_output(0, convert_fast(channels_last ? to_channels_last(y) : y, ctx.input(0).dtype()));
}

void run_pool(RunContext& ctx, Reduction reduction) {
  using Kind = kernels::Pool::Kind;
  const Tensor& x = ctx.input(0);
  const Window window = pool_window(ctx, x.shape());
  const Spans spans(window, flag(ctx, "count_include_pad"));
  if (x.dtype() == DType::kFloat64 || reduction == Reduction::kNorm || ctx.output_count() > 1 || x.count() == 0) {
    pool_plainly(ctx, window, spans, reduction);
  } else if (x.dtype() == DType::kFloat32) {
    pool_with_kernel(ctx, window, spans, reduction == Reduction::kMax ? Kind::kMax : Kind::kAverage);
  } else {
    pool_with_kernel(ctx, window, spans, x.dtype() == DType::kUint8 ? Kind::kMaxUint8 : Kind::kMaxInt8);
  }
}

void run_average_pool(RunContext& ctx) { run_pool(ctx, Reduction::kAverage); }
void run_max_pool(RunContext& ctx) { run_pool(ctx, Reduction::kMax); }
void run_lp_pool(RunContext& ctx) { run_pool(ctx, Reduction::kNorm); }

void infer_max_pool_gradient(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 2, types(DType::kFloat32));
  ctx.require_rank(0, 3, 4);
  ctx.require_shape(1, pooled_shape(ctx));
  ctx.set_output(0, dtype, ctx.shape(0));
}

void run_max_pool_gradient(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Spans spans(pool_window(ctx, x.shape()), false);
  const bool channels_last = flag(ctx, "channels_last");
  kernels::max_pool_gradient({.x = x.data(),
                              .y = ctx.output(0).data(),
                              .batch = x.shape().count(0, channels_last ? 1 : 2),
                              .channels = channels_last ? x.size(-1) : 1,
                              .rows = spans[0],
                              .columns = x.rank() == 4 ? spans[1] : kNoAxis},
                             ctx.input(1).data<float>());
}

#define WEFT_POOL_ATTRIBUTES WEFT_WINDOW_ATTRIBUTES " ceil_mode=0"

constexpr OpDef kOps[] = {
    {.name = "AveragePool",
     .infer = infer_float_pool,
     .run = run_average_pool,
     .attributes = WEFT_POOL_ATTRIBUTES " count_include_pad=0",
     .widen = kWidenHalves,
     .work = Work::kDense,
     .channels_last = ChannelsLast::kPool},
    {.name = "weft.AveragePool",
     .infer = infer_float_pool,
     .run = run_average_pool,
     .attributes = WEFT_POOL_ATTRIBUTES " count_include_pad=0 channels_last=0",
     .widen = kWidenHalves,
     .work = Work::kDense},
    {.name = "MaxPool",
     .infer = infer_max_pool,
     .run = run_max_pool,
     .outputs = {1, 2},
     .attributes = WEFT_POOL_ATTRIBUTES " storage_order=0",
     .widen = kWidenHalves,
     .traits = kExtraOutputs,
     .work = Work::kDense,
     .channels_last = ChannelsLast::kPool},
    {.name = "weft.MaxPool",
     .infer = infer_max_pool,
     .run = run_max_pool,
     .attributes = WEFT_POOL_ATTRIBUTES " storage_order=0 channels_last=0",
     .widen = kWidenHalves,
     .work = Work::kDense},
    // From the input of a MaxPool with these attributes, and the gradient of its output.
    {.name = "weft.MaxPoolGradient",
     .infer = infer_max_pool_gradient,
     .run = run_max_pool_gradient,
     .inputs = {2},
     .attributes = WEFT_POOL_ATTRIBUTES " storage_order=0 channels_last=0",
     .work = Work::kDense,
     .channels_last = ChannelsLast::kPoolGradient},
    {.name = "LpPool",
     .infer = infer_float_pool,
     .run = run_lp_pool,
     .attributes = WEFT_POOL_ATTRIBUTES " p=2",
     .widen = kWidenHalves,
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
