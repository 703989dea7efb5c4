#pragma once

#include <vector>

#include "core/shape.h"

namespace weft {

// The letters, and the axes that an ellipsis can stand for.
inline constexpr size_t kEinsumLabels = 52 + kMaxRank;

// A label below kEinsumLabels for each axis of each input, and then of the output. The shapes must have ranks.
std::vector<Shape> einsum_labels(std::string_view text, std::span<const Shape> inputs);

}  // namespace weft
