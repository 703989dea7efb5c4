#pragma once

#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

// A function is a Graph with positional inputs and outputs. These two operators come from traced functions. They never
// run, and reach no ONNX file.
namespace weft {

// Its attribute `body` is the function. `recompute` is 1 for a checkpoint and -1 to opt out of one, and the graph `vjp`
// is a custom gradient rule.
inline constexpr std::string_view kCallOp = "weftnn.Call";
// An identity through which no gradient flows.
inline constexpr std::string_view kStopGradientOp = "weftnn.StopGradient";

// Replaces a call by a copy of its body, with an Identity for each output, and returns the new nodes in topological
// order. Calls in the body stay. Each copy is named "call/node", and keeps its place among the random draws. The new
// values have no types yet. The call's attributes play no part.
std::vector<NodeId> inline_call(Graph& graph, NodeId id);

// Offers each node to `expand`, which may replace it and return the new nodes, to be offered in turn. All then get new
// ids in that order: plans follow the order of ids, and the order of the program is the one that frees memory early.
void expand_in_order(Graph& graph, FunctionRef<std::vector<NodeId>(NodeId)> expand);

// Whether it, or a subgraph, has either operator.
bool has_calls(const Graph& graph);

// Inlines every call, in subgraphs too, and turns StopGradient into Identity. Nodes keep their order, but not their
// ids. `keep_gradients` leaves what changes the value of a gradient: StopGradient, and calls with a rule.
void inline_calls(Graph& graph, bool keep_gradients = false);

// Makes the nodes that have a seed of their own draw from the run's stream.
void drop_seeds(Graph& graph);

// Whether the node, or one in its subgraphs, may take numbers from the run's stream. Dropout does only in training.
bool may_draw(const Graph& graph, const Node& node);

}  // namespace weft
