#pragma once

#include <vector>

#include "ops/expr/builder_scope.h"
#include "train/gradient_rule.h"
#include "train/replay.h"

// What the rules for branches and for loops share.
namespace weft::train {

using Ids = std::vector<ValueId>;

const Graph& subgraph_of(const Node& node, const char* name);

// The ends of the paths that gradients take through a subgraph: a source for each operand of its node, and a sink for
// each of the subgraph's outputs from `first_output` on. kNoId where there is none.
struct Paths {
  Paths(const Backward& g, const Graph& subgraph, size_t first_output);

  // Drops the ends that no path reaches.
  void trim(const Graph& subgraph);

  Ids operands;  // For each operand of the node, the subgraph's value for it.
  Ids sources, sinks;
};

void insert_output(Graph& subgraph, size_t index, ValueId id);
Var insert_output(Node& node, size_t index);

// The value, with the type that its original was proven to have before it was stored.
Var restored(Var value, const Graph& subgraph, ValueId original);

void bind_captures(Replay& replay, const BuilderScope& outer, const Node& node, const Graph& subgraph);

}  // namespace weft::train
