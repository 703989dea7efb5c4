#pragma once

#include <span>

#include "train/gradient_builder.h"

namespace weft::train {

// Reverse mode in the current scope. `seeds` are the gradients of `outputs`, with `Var()` for none. Returns the
// gradient of each of `sources`, with `Var()` for zero. Throws kUnsupported, naming the node, where a gradient reaches
// an operator that has no rule.
Vars backpropagate(std::span<const Var> sources, std::span<const Var> outputs, std::span<const Var> seeds);

// Makes `value` the contents of `id`, which must have lost its producer. It waits for `after`, if that is given.
void redefine(ValueId id, Var value, ValueId after = kNoId);

}  // namespace weft::train
