#pragma once

#include "partition/cost_graph.h"

// Simpler graphs with the same total times and parameters.
namespace weft::partition {

// The nodes as one chain, data inputs first. Inputs after the first are no longer sources, so they lose their figures.
CostGraph flatten(const CostGraph& graph);

// Merges each chain between a fork and a join into its last node, which keeps its id and its activations.
CostGraph compress_branches(const CostGraph& graph);

}  // namespace weft::partition
