#pragma once

#include "kernels/gemm/gemm.h"
#include "ops/context.h"

namespace weft {

// What a fused product does after multiplying: activation(product + bias + residual). The bias is input 2, with one
// element per column, and the residual is input 3. Both are optional.
class FusedEpilogue {
 public:
  // `shape` is that of the product. The residual is broadcast with it, as by the Add that it came from.
  FusedEpilogue(RunContext& ctx, const Shape& shape);
  static Shape result_shape(const InferContext& ctx, const Shape& product);

  // Where the kernel writes, and what it does on the way, for the part of the result from `offset` on.
  float* target() { return product_.data<float>(); }
  kernels::Epilogue at(size_t offset) const;
  // The result.
  Tensor finish();

 private:
  RunContext& ctx_;
  Tensor product_;
  kernels::Epilogue epilogue_;
  bool deferred_;  // The residual has another shape, so it and the activation come afterwards.
};

}  // namespace weft
