#pragma once

#include "gpu/rule.h"

// What all products share, convolutions among them. See product.wgsl.
namespace weft::gpu {

struct Weights {
  // [batch..., columns, depth], or the panels of a ggml type.
  View values;
  // Optional, as [columns, blocks] or less. Each weight is then (value - zero) * scale.
  View scales, zeros;
  float zero = 0;  // Without `zeros`.
  Dim block = 0;   // Zero for the whole depth.
};

// activate(sum + bias + residual), with the activation that is the step's code.
struct Epilogue {
  View bias;      // One element, or one for each column.
  View residual;  // It broadcasts to the result.
};

struct ProductSizes {
  Dim batches, rows, columns, depth;
};

// `has_quads` is false if the rows' shader may ask for four weights that are not neighbours.
void add_weights(Kernel& kernel, const Weights& weights, bool has_quads = true);
// Adds all but the rows, the weights and the sums.
void add_operands(Step& step, Kernel& kernel, const ProductSizes& sizes, const Epilogue& epilogue, const View& y);
// Chooses how to sum, and dispatches.
void dispatch_sums(Step& step, const Kernel& kernel, const ProductSizes& sizes);

// `a` is [batch..., rows, depth], and the result has as many elements as the product.
View multiply(Step& step, const View& a, const Weights& weights, const Epilogue& epilogue, const Shape& shape);

// Gives output 0: the columns at these positions, dequantised.
void look_up_rows(Step& step, const Weights& weights, const Tensor& positions);

// For input 1 of MatMul: each column is dense.
Shape columns_order(const OpContext& ctx, const Shape& b);
// That input as [batch..., columns, depth].
View columns_of(const OpContext& ctx, const View& b);

}  // namespace weft::gpu
