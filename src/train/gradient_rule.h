#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "train/gradient_builder.h"

// How each operator is differentiated. A file of src/train/rules holds some rules and a table of them:
//
//   void softmax_vjp(Backward& g) {
//     const Var y = g.output();
//     g.set(0, y * (g.dy() - reduce_sum(g.dy() * y, ints({g.int_attr("axis")}), true)));
//   }
//   constexpr GradientRule kRules[] = {{"Softmax", softmax_vjp}, {.ops = "Floor Ceil", .zero = "piecewise constant"}};
//   const RuleRegistration kRegistered(kRules);
namespace weft::train {

// The node that a rule is applied to. An error thrown by a rule gets the node's name.
class RuleContext {
 public:
  RuleContext(Graph& graph, NodeId id) : graph_(graph), id_(id) {}

  const Node& node() const { return graph_.node(id_); }
  bool is(std::string_view op) const;
  size_t input_count() const { return node().inputs.size(); }
  size_t output_count() const { return node().outputs.size(); }
  // `Var()` if it is omitted.
  Var input(size_t index = 0) const;

  // The attribute as given, or else the operator's default, or null.
  const Attribute* attr(const char* name) const;
  // These throw if there is neither.
  int64_t int_attr(const char* name) const;
  float float_attr(const char* name) const;
  std::string_view string_attr(const char* name) const;
  std::span<const int64_t> ints_attr(const char* name) const;  // Empty if absent.

  // Throws kUnsupported: "there is no gradient for <variant>", as in `refuse("mode \"cubic\"")`.
  [[noreturn]] void refuse(std::string_view variant) const;

 protected:
  Graph& graph_;
  NodeId id_;
};

// What a `vjp` sees. It is called only if some input needs a gradient and some output has one.
class Backward : public RuleContext {
 public:
  Backward(Graph& graph, NodeId id, Vars output_gradients, std::vector<uint8_t> needed);

  // An optional output that the node lacks, such as Dropout's mask or MaxPool's indices, is added to it.
  Var output(size_t index = 0);
  // Puts a node that computes the same and more in its place.
  void replace_node(Node node);

  bool has_dy(size_t output) const;
  // The gradient of an output, with its type and shape. Zeros if it has none.
  Var dy(size_t output = 0);

  // Never true of an omitted input or of one that is not a float. The node's captures are numbered after its inputs.
  bool needs(size_t input) const;
  // Gives an input its gradient, which must have its shape and is cast to its type. Setting it again adds to it, and
  // setting one that is not needed does nothing. A needed input that is left unset is an error, never a zero.
  void set(size_t input, Var gradient);
  // The same for an input that the operator broadcasts: `set(input, sum_to(gradient, this->input(input)))`.
  void set_summed(size_t input, Var gradient);
  // The outputs do not vary with this input.
  void set_zero(size_t input);

  // What the rule gave an input: `Var()` for zero. Throws kUnsupported if it was needed and left unset.
  Var result(size_t input) const;

 private:
  Vars operands_;  // As they were, since a loop's rule gives its node more.
  Vars output_gradients_;
  Vars input_gradients_;
  std::vector<uint8_t> needed_;
  std::vector<uint8_t> answered_;
};

// What an `expand` sees. It computes the node's outputs from its inputs with simpler operators, which take its place
// in the forward pass and are differentiated, or expanded, in turn.
class Expansion : public RuleContext {
 public:
  using RuleContext::RuleContext;

  // Whether anything reads the output. Each that is read must be set; setting another does nothing.
  bool wants(size_t output) const;
  // The value is cast to the output's type.
  void set(size_t output, Var value);

  const Vars& results() const { return results_; }

 private:
  Vars results_;
};

// One row of the table. It has `vjp`, `expand` or both, or else one of the two reasons.
struct GradientRule {
  const char* ops;  // As Node::op, with spaces between several.
  void (*vjp)(Backward&) = nullptr;
  // Tried first, and only on a node that a gradient passes through. If it sets no output, the node is left to `vjp`.
  void (*expand)(Expansion&) = nullptr;
  // Why the gradient is zero as a matter of mathematics. Gradients stop here without complaint.
  const char* zero = nullptr;
  // Why there is none here. A gradient that would pass through is an error, even if the outputs are integers.
  const char* refused = nullptr;
};

class RuleRegistration {
 public:
  explicit RuleRegistration(std::span<const GradientRule> rules) noexcept;

 private:
  friend const GradientRule* find_rule(std::string_view op);
  std::span<const GradientRule> rules_;
  const RuleRegistration* next_;
};

// Null for an operator with no row: gradients stop at its integer and bool outputs, and are an error at the others.
const GradientRule* find_rule(std::string_view op);

}  // namespace weft::train
