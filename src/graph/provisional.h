#pragma once

#include "graph/graph.h"

namespace weft {

// Puts off making a constant's elements, from a file or from other constants, until they are wanted. A device takes
// such weights one at a time, so they are never all in the heap.
class ProvisionalSource : public Constant::Source {};

// Gives each constant that still has such a source its elements. The files are then no longer needed.
void settle_constants(const Graph& graph);

}  // namespace weft
