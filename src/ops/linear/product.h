#pragma once

#include "ops/context.h"

namespace weft {

// A product of stacks of matrices, under NumPy's rules. Dimensions may be unknown.
struct Product {
  // Both shapes have a rank of 1 or more.
  Product(const Shape& a, const Shape& b, bool b_transposed);

  // Which of an operand's own matrices takes part in product `index`.
  size_t matrix_of(const Shape& own, size_t index) const;

  Dim m, k, n;
  Shape a_batch, b_batch, batch;
  Shape result;
};

bool transposes_b(const OpContext& ctx);

// Packs input 1, if it is a float32 constant.
void pack_matmul(PackContext& ctx);

}  // namespace weft
