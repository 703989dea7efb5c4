#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/expr/var.h"

namespace weft::expr {

using Body = FunctionRef<Vars(std::span<const Var>)>;

// While one lives, the functions of var.h add to its graph. Scopes nest as subgraphs do, and a Var of an outer one is
// captured where it is used. This one infers nothing, as befits a graph that is still being read; see TypedScope.
class BuilderScope {
 public:
  explicit BuilderScope(Graph& graph);
  virtual ~BuilderScope();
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
  virtual void infer(NodeId) {}
  // If not, a Var's type is all unknown. So is a constant's, since a caller may yet choose to feed it.
  virtual bool knows_types() const { return false; }
  // Whether anything may read the value. Accepts kNoId.
  virtual bool is_wanted(ValueId id) const { return id != kNoId; }

  // Builds a subgraph. `captures` collects what it reads of this graph, and is shared by the subgraphs of one node.
  Attribute subgraph(const char* attribute, std::span<const ValueType> inputs, std::vector<ValueId>& captures,
                     Body body);

  Graph& graph;
  // What new nodes get.
  std::string name;
  int32_t block = 0;

  // What a refusal says there is none of.
  const char* purpose = "expansion";

 protected:
  // The only output of a node that was just inferred, if it is to become a constant.
  virtual Tensor known_output(const Node&) const { return {}; }
  // A scope of the same kind.
  virtual std::unique_ptr<BuilderScope> open(Graph& subgraph) const { return std::make_unique<BuilderScope>(subgraph); }
  // The node's only output, if it is small and follows from constants.
  Tensor fold(const Node& node) const;

 private:
  BuilderScope* outer_;
  int32_t depth_;
  std::vector<ValueId>* captures_ = nullptr;
};

// For a graph whose values have their types already. Each new node gets what its operator's own `infer` says.
class InferringScope final : public BuilderScope {
 public:
  using BuilderScope::BuilderScope;

  void infer(NodeId id) override;
  bool knows_types() const override { return true; }

 private:
  Tensor known_output(const Node& node) const override { return fold(node); }
};

// New nodes take the name of node `id` of the current scope, so that a failure in a run leads back to it. So does an
// error that `build` throws.
void on_behalf_of(NodeId id, int32_t block, FunctionRef<void()> build);

// Makes `value` the contents of `id`, which must have lost its producer. It waits for `after`, if that is given.
void redefine(ValueId id, Var value, ValueId after = kNoId);

// Records what is known of a value by other means than inference.
void assume_type(Var var, const ValueType& type);

// A Scan whose `settings` may choose axes and directions.
Vars scan_with(std::span<const Var> states, std::span<const Var> sequences, Attributes settings, Body body);

}  // namespace weft::expr
