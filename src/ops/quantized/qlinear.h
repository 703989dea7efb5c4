#pragma once

#include "ops/op.h"

namespace weft {

// Where a QLinear operator has its inputs. Each operand is three: quantised values, scale and zero point. The result's
// scale and zero point are two more.
struct QLinearLayout {
  const OpDef& inner;  // The float operator that its name ends with.
  size_t plain;        // Inputs before the operands that are passed on as they are.
  size_t first, count;
  size_t result;
};

QLinearLayout qlinear_layout(const OpDef& op, size_t input_count);

}  // namespace weft
