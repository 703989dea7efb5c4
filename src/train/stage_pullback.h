#pragma once

#include <vector>

#include "graph/graph.h"

namespace weft::train {

// What training would run for one stage of `whole`, as two graphs whose ports all have names. The first is the stage
// with more outputs. The second takes those, and under the name of each float output its gradient, and gives the
// gradients of the stage's weights and of what earlier stages gave it. Throws if the stage has no derivative.
std::vector<Graph> stage_pullback(Graph stage, const Graph& whole);

}  // namespace weft::train
