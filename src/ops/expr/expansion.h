#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ops/context.h"
#include "ops/expr/var.h"

namespace weft::expr {

// The node that is being expanded or differentiated.
class NodeContext {
 public:
  NodeContext(Graph& graph, NodeId id);

  const Node& node() const { return graph_.node(id_); }
  bool is(std::string_view op) const;
  size_t input_count() const { return node().inputs.size(); }
  size_t output_count() const { return node().outputs.size(); }
  // `Var()` if it is omitted.
  Var input(size_t index = 0) const;
  // For an operator with no `infer`, whose inputs nothing has checked. Throws kInvalidModel if it is omitted.
  Var required_input(size_t index) const;

  // For the functions that read an operator's attributes for `infer` and `run`.
  OpContext op_context() const { return {row_, node().attributes}; }

  // The attribute as given, or else the operator's default, or null.
  const Attribute* attr(const char* name) const;
  // These throw if there is neither.
  int64_t int_attr(const char* name) const;
  float float_attr(const char* name) const;
  std::string_view string_attr(const char* name) const;
  std::span<const int64_t> ints_attr(const char* name) const;  // Empty if absent.

  // Throws kUnsupported: "there is no gradient for <variant>", or no expansion, as in `refuse("mode \"cubic\"")`.
  [[noreturn]] void refuse(std::string_view variant) const;

 protected:
  const OpDef& row_;
  Graph& graph_;
  NodeId id_;
};

// What an operator's `expand` sees. It computes the node's outputs from its inputs with simpler operators. They must
// give what `run` gives, but for rounding, so it refuses any variant for which they would not.
class Expansion : public NodeContext {
 public:
  using NodeContext::NodeContext;

  // Whether anything reads the output. Each that is read must be set; setting another does nothing.
  bool wants(size_t output) const;
  // The value is cast to the output's type.
  void set(size_t output, Var value);
  // The operator that does the main work. It takes the node's name, by which users may know it, and those of the
  // node's attributes that it has too.
  Vars main_op(const char* name, std::span<const Var> inputs, size_t output_count = 1) const;

  // `Var()` if it is not set.
  Var result(size_t output) const { return output < results_.size() ? results_[output] : Var(); }

 private:
  Vars results_;
};

// What refuses bad sizes that are not known yet. The operators of an expansion may broadcast or crop sizes that the
// whole one refuses, so by default the node stays for its checks.
enum class SizeChecks : uint8_t { kByOperator, kByExpansion };

// Replaces a node of the current scope, whose operator has an `expand`, by its expansion. Its outputs keep their ids.
// A refusal throws kUnsupported and leaves the node as it was, perhaps beside some nodes that nothing reads.
void expand_node(NodeId id, SizeChecks checks = SizeChecks::kByOperator);

}  // namespace weft::expr
