#pragma once

#include <cstdint>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace weft {

// Every node, each after the producers of all that it uses, and otherwise in the order they were added.
// Throws kInvalidModel, naming a node on it, if there is a cycle.
std::vector<NodeId> topological_order(const Graph& graph);

// The same for `roots` and the nodes that they need, looking behind a value only if `follow` says so.
std::vector<NodeId> producers_first(const Graph& graph, std::span<const NodeId> roots,
                                    FunctionRef<bool(ValueId)> follow);

// Throws kInvalidModel for a cycle, or for a value that is read but is no input, capture, constant or node output.
// Covers subgraphs.
void validate(const Graph& graph);

// Visits the graph and then each subgraph at any depth, parents first.
void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit);
void edit_each_graph(Graph& graph, FunctionRef<void(Graph&)> edit);

// Elements in all constants, subgraphs included, each shared one counted once.
int64_t parameter_count(const Graph& graph);

}  // namespace weft
