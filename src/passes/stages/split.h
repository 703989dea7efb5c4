#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

// Cuts a graph into stages that run one after another.
namespace weft {

// What the stages of a graph, and the units of its cost graph, are made of. Its types must have been inferred.
struct GraphParts {
  explicit GraphParts(const Graph& graph);

  // The nodes that the outputs need, producers first.
  std::vector<NodeId> order;
  // For each node, whether it depends on weights alone.
  std::vector<uint8_t> is_fixed;
  // For each node, whether stages had better each compute it than pass its result on: it is fixed, or it is a change of
  // form that its readers may absorb.
  std::vector<uint8_t> is_repeatable;
  // For each value, a name that no other has and that each load of the file gives it: a port's, its own, or its id.
  std::vector<std::string> labels;
};

struct Stage {
  Graph graph;
  // The outputs of the whole graph that this stage gives.
  std::vector<std::string> results;
};

// `plan` lists each stage's nodes, by their names or their outputs', and may hold names in `optimised_away`. A node
// that is not listed runs in the first stage that needs it, or if it is repeatable in each. The stage's inputs are what
// it reads of the graph's inputs and of earlier stages' outputs, under the same names, and it shares its constants with
// the graph. Throws kInvalidInput, with the name at fault, for a plan that does not fit the graph or runs backwards.
Stage cut_stage(const Graph& graph, std::span<const std::vector<std::string>> plan, size_t index,
                std::span<const std::string> optimised_away);

}  // namespace weft
