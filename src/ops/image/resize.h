#pragma once

#include <vector>

#include "ops/image/interpolation.h"
#include "ops/image/resize_axis.h"

// What a call of Resize does along each axis, whichever processor then does it.
namespace weft {

// The axes that change, in the order in which to resize them.
std::vector<ResizeAxis> resize_axes(const RunContext& ctx);
// In the mode "nearest": the position that each output copies, as int64.
Tensor nearest_positions(const RunContext& ctx, const ResizeAxis& map);
// In the other modes, for data of this type.
TapTable resize_taps(const RunContext& ctx, const ResizeAxis& map, DType dtype);

}  // namespace weft
