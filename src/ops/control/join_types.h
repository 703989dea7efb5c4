#pragma once

#include "core/value.h"

namespace weft {

// What is known of a value that has either one shape or type, or the other.
Shape join_shapes(const Shape& a, const Shape& b);
ValueType join_types(const ValueType& a, const ValueType& b);

}  // namespace weft
