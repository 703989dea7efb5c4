#include "ops/elementwise/elementwise.h"

#include "core/parallel.h"

namespace weft {

Shape broadcast_inputs(const InferContext& ctx) {
  Shape shape = ctx.shape(0);
  for (size_t i = 1; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) reject("input {} may not be omitted", i);
    shape = broadcast_shapes(shape, ctx.shape(i));
  }
  return shape;
}

void map_tensors(kernels::RunLoop* loop, std::span<const Tensor* const> inputs, Tensor& output, size_t cost,
                 const void* parameters) {
  kernels::BroadcastInput operands[kernels::kMaxBroadcastInputs];
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[i] = {inputs[i]->data(), width_of(inputs[i]->dtype()), inputs[i]->shape().dims()};
  }
  kernels::broadcast({.inputs = {operands, inputs.size()},
                      .output = output.data(),
                      .output_width = width_of(output.dtype()),
                      .dims = output.shape().dims(),
                      .loop = loop,
                      .parameters = parameters,
                      .cost = cost});
}

void map_tensors(kernels::RunLoop* loop, const Tensor& a, const Tensor& b, Tensor& output, size_t cost) {
  const Tensor* const inputs[] = {&a, &b};
  map_tensors(loop, inputs, output, cost);
}

void map_floats(const kernels::Unary& function, const Tensor& x, Tensor& y) {
  parallel_for(x.count(), kernels::cost_of(function), [&](size_t begin, size_t end) {
    kernels::apply_unary(function, x.data<float>() + begin, y.data<float>() + begin, end - begin);
  });
}

}  // namespace weft
