#pragma once

#include <memory>

#include "graph/constant.h"
#include "ops/invoke.h"

namespace weft {

// Stands in for a constant that is held only in a packed form, as the input `input` of an operator.
struct PackedSource final : Constant::Source {
  PackedSource(std::shared_ptr<const Packed> packed, size_t input, DType dtype)
      : packed(std::move(packed)), input(input), dtype(dtype) {}

  Tensor restore() const override { return convert_fast(packed->unpack(input), dtype); }

  std::shared_ptr<const Packed> packed;
  size_t input;
  DType dtype;
};

}  // namespace weft
