#pragma once

#include "core/tensor.h"
#include "graph/attributes.h"

namespace weft {

// What a Constant node with these attributes holds. A sparse value is already dense.
Tensor constant_value(const Attributes& attributes);

}  // namespace weft
