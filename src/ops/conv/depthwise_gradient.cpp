#include "kernels/conv/convolution.h"
#include "ops/window.h"

// The gradient of depthwise filters, [rows, columns, channels], from a channels-last image and the gradient of its
// convolution. The attributes are those of the Conv that it stands for, in which that gradient is the filter, so its
// strides are the dilations and its dilations the strides.
namespace weft {
namespace {

Window window_of(const OpContext& ctx, const Shape& x, const Shape& dy) {
  return resolve_window(ctx, {x.dim(1), x.dim(2)}, {dy.dim(1), dy.dim(2)});
}

void infer_depthwise_gradient(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 2, types(DType::kFloat32));
  const Shape& x = ctx.shape(0);
  ctx.require_rank(0, 4);
  ctx.require_shape(1, {x.dim(0), kUnknownDim, kUnknownDim, x.dim(3)});
  Shape shape = window_of(ctx, x, ctx.shape(1)).output;
  shape.push_back(x.dim(3));
  ctx.set_output(0, dtype, shape);
}

void run_depthwise_gradient(RunContext& ctx) {
  const Tensor &x = ctx.input(0), &dy = ctx.input(1);
  if (x.count() == 0) return ctx.set_output(0, Tensor::zeros(x.dtype(), ctx.output_type(0).shape));
  const Window w = window_of(ctx, x.shape(), dy.shape());
  kernels::depthwise_gradient({x.size(0), x.size(3), x.size(3), w.input, w.kernel, w.output, w.dilations, w.strides,
                               w.pads_begin, x.data<float>(), ctx.output(0).data<float>()},
                              dy.data<float>());
}

constexpr OpDef kOps[] = {
    {.name = "weft.DepthwiseGradient",
     .infer = infer_depthwise_gradient,
     .run = run_depthwise_gradient,
     .inputs = {2},
     .attributes = "group " WEFT_WINDOW_ATTRIBUTES,
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
