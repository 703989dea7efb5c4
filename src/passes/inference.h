#pragma once

#include "graph/graph.h"
#include "passes/contents.h"

// The steps of infer_types, which constant folding repeats as it learns more.
namespace weft {

// Sets the types and contents of the node's outputs. Its subgraphs must have been inferred. If the operator is certain
// to fail, this throws if `must_run`, and otherwise makes the outputs unknown and returns false.
bool infer_outputs(Graph& graph, NodeId id, Contents& contents, bool must_run);

// Gives the subgraph's captures the types that they have in `outer`.
void type_captures(const Graph& outer, const Node& node, Graph& subgraph);

}  // namespace weft
