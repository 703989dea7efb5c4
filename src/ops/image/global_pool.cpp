// Pooling over all spatial axes is a reduction, and runs on the reductions' kernels.
#include "ops/expr/idioms.h"
#include "ops/window.h"

namespace weft {
namespace {

using namespace expr;

bool is_channels_last(const OpContext& ctx) { return ctx.attributes().get_int("channels_last", 0) != 0; }

void infer_global_pool(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_rank(0, 2, kMaxRank);
  if (ctx.has_attr("p") && !(ctx.attr_float("p") > 0)) reject("expected a positive p, got {}", ctx.attr_float("p"));
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) {
    const bool last = is_channels_last(ctx);
    shape = image_shape(shape[0], channel_dim(shape, last), Shape::filled(shape.rank() - 2, 1), last);
  }
  ctx.set_output(0, ctx.dtype(0), shape);
}

Tensor reduce_pixels(RunContext& ctx, const char* reduction, const Tensor& x) {
  const bool last = is_channels_last(ctx);
  const Shape& shape = x.shape();
  const Shape flat = image_shape(shape[0], channel_dim(shape, last), {spatial_dims(shape, last).product()}, last);
  const int64_t axis[] = {last ? 1 : 2};
  return ctx.apply(reduction, {x.view(flat), Tensor::from_ints(axis)}).view(ctx.output_type(0).shape);
}

void run_global_average(RunContext& ctx) { ctx.set_output(0, reduce_pixels(ctx, "ReduceMean", ctx.input(0))); }
void run_global_max(RunContext& ctx) { ctx.set_output(0, reduce_pixels(ctx, "ReduceMax", ctx.input(0))); }

void expand_global_lp(Expansion& e) {
  const double p = e.float_attr("p");
  const Var x = widen(e.input()), planes = shape_of(x, 0, 2), axis = ints({2});
  const Var pixels = reshape(x, {planes, op("ReduceProd", shape_of(x, 2))});
  const Var norms = p == 1 || p == 2 ? op(p == 1 ? "ReduceL1" : "ReduceL2", pixels, axis)
                                     : power(op("ReduceSum", power(op("Abs", pixels), p), axis), 1 / p);
  e.set(0, reshape(norms, {planes, op("Expand", integer(1), rank_of(x) - 2)}));
}

constexpr OpDef global_pool(const char* name, void (*run)(RunContext&), const char* attributes,
                            ChannelsLast channels_last = ChannelsLast::kNone) {
  return {.name = name,
          .infer = infer_global_pool,
          .run = run,
          .attributes = attributes,
          .widen = kWidenHalves,
          .work = Work::kDense,
          .channels_last = channels_last};
}

constexpr OpDef kOps[] = {
    global_pool("GlobalAveragePool", run_global_average, "", ChannelsLast::kPool),
    global_pool("GlobalMaxPool", run_global_max, "", ChannelsLast::kPool),
    {.name = "GlobalLpPool",
     .infer = infer_global_pool,
     .attributes = "p=2",
     .widen = kWidenHalves,
     .expand = expand_global_lp},
    global_pool("weft.GlobalAveragePool", run_global_average, "channels_last=0"),
    global_pool("weft.GlobalMaxPool", run_global_max, "channels_last=0"),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
