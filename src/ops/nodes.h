#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/context.h"

// A node of a graph as its operator sees it. All accept kNoId for a value.
namespace weft {

// All unknown for kNoId.
const ValueType& type_of(const Graph& graph, ValueId id);
// A node reads it, or it is exposed.
bool is_used(const Graph& graph, ValueId id);
bool has_subgraphs(const Node& node);

// The node's inputs, as `infer` takes them.
std::vector<Operand> operands_of(const Graph& graph, const Node& node);
// Sets the types of the node's outputs from those of its inputs. Returns false, and leaves them, if the operator
// refuses its inputs.
bool infer_node(Graph& graph, NodeId id);
// Runs a node's operator, and returns all its outputs, or none if it fails.
std::vector<Value> try_evaluate(const Node& node, std::span<Value> inputs);

}  // namespace weft
