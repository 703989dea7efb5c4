#pragma once

#include "graph/graph.h"
#include "passes/analysis/contents.h"

// The steps of infer_types, which constant folding repeats as it learns more, and a trace or a gradient takes for each
// new node.
namespace weft {

// Gives each dimension that is not known a symbol of its own.
void set_type_with_symbols(Graph& graph, ValueId id, ValueType type);

// Throws, naming the node, for an unknown operator or attribute, or a wrong number of inputs or outputs.
void check_node(const Graph& graph, const Node& node);

// Infers the node's subgraphs from its inputs and captures, and proves which sizes a loop keeps. With `must_run`, this
// throws if the node is a call whose body is certain to fail.
void infer_subgraphs(Graph& graph, NodeId id, bool must_run);

// Sets the types and contents of the node's outputs. Its subgraphs must have been inferred. If the operator is certain
// to fail, this throws if `must_run`, and otherwise makes the outputs unknown and returns false.
bool infer_outputs(Graph& graph, NodeId id, Contents& contents, bool must_run);

// Checks and infers every node, from the types that the graph's inputs and captures have. With `must_run`, this throws
// if a node that the outputs need is certain to fail.
void infer_nodes(Graph& graph, Contents& contents, bool must_run);

// Gives the subgraph's captures the types that they have in `outer`.
void type_captures(const Graph& outer, const Node& node, Graph& subgraph);

}  // namespace weft
