#include "ops/control/join_types.h"

namespace weft {

Shape join_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::unknown_rank();
  Shape shape = a;
  for (size_t i = 0; i < a.rank(); ++i) {
    if (a[i] != b[i]) shape[i] = kUnknownDim;
  }
  return shape;
}

ValueType join_types(const ValueType& a, const ValueType& b) {
  if (a.kind != b.kind) return {};
  return {.kind = a.kind,
          .optional = a.optional || b.optional,
          .dtype = a.dtype == b.dtype ? a.dtype : DType::kUnknown,
          .key = a.key == b.key ? a.key : DType::kUnknown,
          .shape = join_shapes(a.shape, b.shape)};
}

}  // namespace weft
