#pragma once

#include "gpu/rules/product.h"

namespace weft::gpu {

// The step's convolution of `x`, in the layout that its attributes say. `filters.values` is as the operator takes it.
View convolve(Step& step, const View& x, Weights filters, const Epilogue& epilogue);

// As the fields of a Rule.
Shape filter_order(const OpContext& ctx, const Shape& filters);
const char* refuse_volumes(const Graph& graph, const Node& node);

}  // namespace weft::gpu
