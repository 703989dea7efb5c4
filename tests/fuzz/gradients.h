#pragma once

#include "../cpp/comparison.h"

namespace weft::testing {

// Differentiates a case that runs, by most of its float feeds. That may be unsupported. If not, the gradients must have
// the feeds' types, and be the same when values are recomputed. They are the outputs of the result's `plain`.
Comparison compare_recomputed(const NodeCase& subject, Dice& dice);

}  // namespace weft::testing
