#include "ops/linear/epilogue.h"

#include "core/parallel.h"
#include "ops/fused_activation.h"

namespace weft {

Shape FusedEpilogue::result_shape(const InferContext& ctx, const Shape& product) {
  // Only the float32 kernels have an epilogue, and inside a subgraph the passes had only the model's word for the type.
  if (std::string_view(ctx.op().name).starts_with("weft.")) ctx.require_type(0, kHalfTypes | types(DType::kFloat32));
  return ctx.has_input(3) ? broadcast_shapes(product, ctx.shape(3)) : product;
}

FusedEpilogue::FusedEpilogue(RunContext& ctx, const Shape& shape)
    : ctx_(ctx), product_(DType::kFloat32, shape), deferred_(ctx.has_input(3) && ctx.input(3).shape() != shape) {
  epilogue_.bias = ctx.optional_data<float>(2);
  if (deferred_) return;
  epilogue_.residual = ctx.optional_data<float>(3);
  epilogue_.activation = fused_activation(ctx.attributes());
}

kernels::Epilogue FusedEpilogue::at(size_t offset) const {
  kernels::Epilogue part = epilogue_;
  if (part.residual != nullptr) part.residual += offset;
  return part;
}

Tensor FusedEpilogue::finish() {
  if (deferred_) {
    product_ = ctx_.apply("Add", {product_, ctx_.input(3)});
    const kernels::Activation activation = fused_activation(ctx_.attributes());
    float* y = target();
    if (activation.kind != kernels::Activation::Kind::kNone) {
      parallel_for(product_.count(), 4,
                   [&](size_t begin, size_t end) { kernels::activate(activation, y + begin, y + begin, end - begin); });
    }
  }
  return std::move(product_);
}

}  // namespace weft
