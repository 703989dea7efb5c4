#pragma once

#include "ops/expr/idioms.h"
#include "train/gradient_rule.h"

// What several families of gradient rules share.
namespace weft::train {

// The gradient of input 0 through the norms `y` of order `p`, an attribute or else 2. A norm of zero passes nothing on.
// `spread` gives each element the sum over the norms that it is part of.
Var norm_gradient(const NodeContext& rule, Var dy, Var y, FunctionRef<Var(Var)> spread);

// The gradient of an input whose elements the operator only copies to output 0, wherever it puts them. The node runs
// again on the numbers of those elements, of type `numbers`, with zeros for `other`, an input that it also copies.
Var trace_copies(Backward& g, size_t input, size_t other = SIZE_MAX, DType numbers = DType::kInt64,
                 Settings settings = {});
// Adds each element of `values` to a tensor of zeros like `x`, at its row-major position. -1 drops it.
Var scatter_flat(Var values, Var positions, Var x);

}  // namespace weft::train
