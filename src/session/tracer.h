#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/analysis/contents.h"
#include "session/function.h"

namespace weft {

// Builds a function one node at a time. Each value has its type as soon as it exists, and random draws are chained so
// that they run in the order in which they were added.
class Tracer {
 public:
  explicit Tracer(const std::string& name) : contents_(graph_) { graph_.name = name; }
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  const Graph& graph() const { return graph_; }

  ValueId add_input(const ValueType& type);
  // A tensor, or a sequence of them.
  ValueId add_constant(const Value& value);
  // Gives the node `outputs` new outputs, or the usual number for zero, and returns it. Its subgraphs are inferred
  // unless `are_traced` says that they have their types already. Throws, and adds nothing, if the operator refuses.
  const Node& add_node(Node node, size_t outputs, bool are_traced);

  // Ends the trace.
  const Graph& finish(std::span<const ValueId> outputs);

 private:
  Graph graph_;
  Contents contents_;
  std::vector<Port> inputs_;
  ValueId last_draw_ = kNoId;
};

// Makes the function a subgraph of a node that is yet to be added. Its last inputs become captures of these values.
void attach_subgraph(Node& node, std::string_view name, const Function& function, std::span<const ValueId> captures);

}  // namespace weft
