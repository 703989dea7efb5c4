#pragma once

#include "ops/context.h"

namespace weft {

// For a call of Slice: turns the strides of its input into those of its result, and returns where that starts.
Dim apply_slice(const RunContext& ctx, Shape& strides);

}  // namespace weft
