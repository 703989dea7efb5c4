#pragma once

#include "graph/graph.h"

namespace weft {

// A Loop of no steps gives empty rows, whose other sizes may come from inference. Later passes prove more, which must
// not change a result, so this records what is known now as the fallbacks of the bodies' outputs. The first record
// stands. It covers subgraphs.
void settle_empty_loops(Graph& graph);

}  // namespace weft
