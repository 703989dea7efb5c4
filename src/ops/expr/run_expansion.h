#pragma once

#include "ops/context.h"

namespace weft::expr {

// Stands in for the `run` of an operator that has only an `expand`. It uses up the inputs.
void run_expansion(RunContext& ctx, RunState& state);

}  // namespace weft::expr
