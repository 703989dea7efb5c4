#pragma once

#include <span>

#include "train/gradient_rule.h"

namespace weft::train {

// Reverse mode in the current scope. `seeds` are the gradients of `outputs`, with `Var()` for none. Returns the
// gradient of each of `sources`, with `Var()` for zero. Throws kUnsupported, naming the node, where a gradient reaches
// an operator that has no rule.
Vars backpropagate(std::span<const Var> sources, std::span<const Var> outputs, std::span<const Var> seeds);

}  // namespace weft::train
