#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/spec.h"
#include "graph/model.h"

namespace weft {

// A graph in a user's hands. It may be incomplete between edits, so nothing that inference found outlives one: the
// types of its values are only those that were declared.
class GraphEditor {
 public:
  // No session may hold the model's constants; see detach_constants.
  explicit GraphEditor(Model model);

  const Graph& graph() const { return model_.graph; }
  // For a change that needs no more checks than Graph makes.
  Graph& edit();

  // kNoId if there is none.
  NodeId find_node(const std::string& name) const;
  NodeId add_node(Node node);
  void remove_value(ValueId id);
  // Spares the node that makes `to`, so that one can be inserted after `from`.
  void replace_uses(ValueId from, ValueId to);
  void declare_type(ValueId id, const ValueType& type);
  // A port with no name takes its value's.
  void set_ports(std::vector<Port> ports, bool are_inputs);

  // These throw, naming the fault, unless the graph is complete and its operators accept their inputs.
  const ValueType& type_of(ValueId id);
  // A model to load or save, which later edits do not reach.
  Model snapshot();

 private:
  const Graph& inferred();

  Model model_;
  NameIndex nodes_;
  std::unique_ptr<Graph> inferred_;
  bool edited_ = false;
};

// The graph as an attribute. Throws kLimit if it is nested too deeply, or too large with its subgraphs.
Attribute subgraph_attribute(const std::string& name, const Graph& graph);

}  // namespace weft
