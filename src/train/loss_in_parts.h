#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace weft::train {

// Recompute marks from this one on hold whichever blocks are chosen.
inline constexpr int32_t kFirstForcedBlock = 1 << 24;

// A cross-entropy over a large vocabulary is computed for some positions at a time, from the product that gives the
// logits on, and each part is a block to recompute. So the logits of all positions never exist at once, nor do those of
// positions that the loss leaves out. Returns whether there was such a loss.
bool split_losses(Graph& graph);

}  // namespace weft::train
