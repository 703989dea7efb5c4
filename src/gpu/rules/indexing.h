#pragma once

#include "gpu/rule.h"

namespace weft::gpu {

// The elements of `x` at some positions along one axis. Those are uint32, and in range.
View gather(Step& step, const View& x, size_t axis, const Tensor& positions);

// Gives output 0 as GatherElements would.
void gather_elements(Step& step, const View& x, const Tensor& indices, int64_t axis);

}  // namespace weft::gpu
