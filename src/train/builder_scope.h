#pragma once

#include <string>
#include <vector>

#include "passes/analysis/contents.h"
#include "train/gradient_builder.h"

namespace weft::train {

using Body = FunctionRef<Vars(std::span<const Var>)>;

// While one lives, the functions of gradient_builder.h add to its graph. Scopes nest as subgraphs do, and a Var of an
// outer one is captured where it is used.
class BuilderScope {
 public:
  // Infers the graph's nodes from the types of its inputs.
  explicit BuilderScope(Graph& graph);
  ~BuilderScope();
  BuilderScope(const BuilderScope&) = delete;
  BuilderScope& operator=(const BuilderScope&) = delete;

  static BuilderScope& current();
  static BuilderScope& of(const Graph& graph);
  static BuilderScope& of(Var var);

  // Both accept an omitted value.
  Var var(ValueId id) const;
  ValueId id(Var var);

  // Gives the node new outputs and infers them. Small results that are known now are constants instead.
  Vars add(Node node, size_t output_count);
  // After a node was edited.
  void infer(NodeId id);

  // Builds a subgraph. `captures` collects what it reads of this graph, and is shared by the subgraphs of one node.
  Attribute subgraph(const char* attribute, std::span<const ValueType> inputs, std::vector<ValueId>& captures,
                     Body body);

  Graph& graph;
  // What new nodes get.
  std::string name;
  int32_t block = 0;

 private:
  Contents contents_;
  BuilderScope* outer_;
  int32_t depth_;
  std::vector<ValueId>* captures_ = nullptr;
};

// Records what is known of a value by other means than inference.
void assume_type(Var var, const ValueType& type);

// A Scan whose `settings` may choose axes and directions.
Vars scan_with(std::span<const Var> states, std::span<const Var> sequences, Attributes settings, Body body);

}  // namespace weft::train
