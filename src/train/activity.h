#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft::train {

// Whether a value of this type may have a gradient.
bool is_differentiable(const ValueType& type);

// Which values of a graph lie on a path from some sources to some sinks. All questions accept kNoId.
class Activity {
 public:
  Activity(const Graph& graph, std::span<const ValueId> sources, std::span<const ValueId> sinks);

  // It has a derivative with respect to a source.
  bool varies(ValueId id) const { return state(id).varies; }
  // It varies, and a sink varies with it.
  bool is_active(ValueId id) const { return state(id).active; }
  // For an integer that stands for a varying float, as after quantisation, the node that made it so. Else kNoId.
  NodeId encoder(ValueId id) const { return state(id).encoder; }

  // The graph's nodes, in an order in which they can run.
  const std::vector<NodeId>& order() const { return order_; }

 private:
  struct State {
    NodeId encoder = kNoId;
    bool varies = false;
    bool active = false;
  };
  State state(ValueId id) const;

  std::vector<NodeId> order_;
  std::vector<State> states_;
};

// How many of the node's uses it reads: all but its control dependencies.
inline size_t operand_count(const Node& node) { return node.inputs.size() + node.captures.size(); }

}  // namespace weft::train
