#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ops/expr/expansion.h"

// How each operator is differentiated. A file of src/train/rules holds some rules and a table of them:
//
//   void softmax_vjp(Backward& g) {
//     const Var y = g.output();
//     g.set(0, y * (g.dy() - reduce_sum(g.dy() * y, ints({g.int_attr("axis")}), true)));
//   }
//   constexpr GradientRule kRules[] = {{"Softmax", softmax_vjp}, {.ops = "Floor Ceil", .zero = "piecewise constant"}};
//   const RuleRegistration kRegistered(kRules);
namespace weft::train {

using namespace expr;

// What a `vjp` sees. It is called only if some input needs a gradient and some output has one.
class Backward : public NodeContext {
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

// Undoes broadcasting: sums over the axes along which `like` was repeated. Sizes and ranks may be unknown.
Var sum_to(Var x, Var like);

// One row of the table. It has a `vjp` or one of the two reasons. An operator with an `expand` needs no row: where a
// gradient passes through it, its expansion takes its place and is differentiated, or expanded, in turn.
struct GradientRule {
  const char* ops;  // As Node::op, with spaces between several.
  void (*vjp)(Backward&) = nullptr;
  // The variants that `vjp` is for, if it is not for all. The others are expanded.
  bool (*covers)(const NodeContext&) = nullptr;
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

// Null for an operator with no row. Unless it is expanded, gradients stop at its integer and bool outputs, and are an
// error at the others.
const GradientRule* find_rule(std::string_view op);

}  // namespace weft::train
