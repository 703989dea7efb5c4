#pragma once

#include "graph/graph.h"

// Edits across the boundary between a node and its subgraphs.
namespace weft {

// Turns the constants that the node captures into constants of its subgraphs.
void sink_captured_constants(Graph& graph, NodeId id);

// Gives each subgraph its own copy of a DequantizeLinear of constants that it captures, so that its operators can use
// the quantised weight as it is.
void sink_captured_dequantization(Graph& graph, NodeId id);

// Drops the captures that none of the node's subgraphs reads.
void prune_captures(Graph& graph, NodeId id);

// Replaces the node by a copy of one of its subgraphs, which takes its inputs or none, and has an output for each of
// the node's. Returns the new nodes in topological order.
std::vector<NodeId> inline_subgraph(Graph& graph, NodeId id, const Graph& subgraph);

}  // namespace weft
