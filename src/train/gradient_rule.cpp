#include "train/gradient_rule.h"

#include "ops/expr/builder_scope.h"

namespace weft::train {
namespace {

constinit const RuleRegistration* registrations = nullptr;

// For sizes or ranks that are known only in a run: sums wherever `like`, with ones put before its shape, has size 1.
Var sum_to_at_run_time(Var x, Var like) {
  const Var padded = concat({op("Expand", ints({1}), rank_of(x) - rank_of(like)), shape_of(like)});
  const Var axes = reshape(op("NonZero", op("Equal", padded, integer(1))), ints({-1}));
  return reshape(reduce_sum(x, axes, true), shape_of(like));
}

}  // namespace

Var sum_to(Var x, Var like) {
  if (same_shape(x, like)) return x;
  const Shape from = x.dims(), to = like.dims();
  if (!from.has_rank() || !to.has_rank()) return sum_to_at_run_time(x, like);
  if (from.rank() < to.rank()) fail(ErrorCode::kEngineFailed, "{} is not a broadcast of {}", from, to);
  const size_t added = from.rank() - to.rank();
  Shape axes;
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    const Dim size = axis < added ? 1 : to[axis - added];
    if (size == 1) {
      axes.push_back(static_cast<Dim>(axis));
    } else if (!is_known(size) && !dims_equal(size, from[axis])) {
      return sum_to_at_run_time(x, like);
    }
  }
  return reshape_like(reduce_sum(x, ints(axes.dims()), added == 0), like);
}

Backward::Backward(Graph& graph, NodeId id, Vars output_gradients, std::vector<uint8_t> needed)
    : NodeContext(graph, id),
      output_gradients_(std::move(output_gradients)),
      input_gradients_(needed.size()),
      needed_(std::move(needed)),
      answered_(needed_.size()) {
  for (size_t i = 0; i < needed_.size(); ++i) operands_.push_back(BuilderScope::of(graph).var(node().use(i)));
}

Var Backward::output(size_t index) {
  if (node().output(index) == kNoId) {
    Node longer = node();
    if (longer.outputs.size() <= index) longer.outputs.resize(index + 1, kNoId);
    longer.outputs[index] = graph_.add_value();
    replace_node(std::move(longer));
  }
  return BuilderScope::of(graph_).var(node().outputs[index]);
}

void Backward::replace_node(Node node) {
  graph_.replace_node(id_, std::move(node));
  BuilderScope::of(graph_).infer(id_);
}

bool Backward::has_dy(size_t output) const { return output < output_gradients_.size() && output_gradients_[output]; }

Var Backward::dy(size_t output) {
  return has_dy(output) ? output_gradients_[output] : zeros_like(this->output(output));
}

bool Backward::needs(size_t input) const { return input < needed_.size() && needed_[input] != 0; }

void Backward::set(size_t input, Var gradient) {
  if (!needs(input)) return;
  const Var x = operands_[input];
  if (shapes_conflict(gradient.dims(), x.dims())) {
    fail(ErrorCode::kInvalidInput, "the gradient of input {} has shape {}: expected {}", input, gradient.dims(),
         x.dims());
  }
  gradient = cast_like(gradient, x);
  if (x.dims().has_rank() && !gradient.dims().is_static()) assume_type(gradient, x.type());
  Var& sum = input_gradients_[input];
  sum = sum ? sum + gradient : gradient;
  answered_[input] = 1;
}

void Backward::set_summed(size_t input, Var gradient) {
  if (needs(input)) set(input, sum_to(gradient, this->input(input)));
}

void Backward::set_zero(size_t input) {
  if (needs(input)) answered_[input] = 1;
}

Var Backward::result(size_t input) const {
  if (needs(input) && answered_[input] == 0) refuse(format("input {} of {}", input, node().op));
  return input_gradients_[input];
}

RuleRegistration::RuleRegistration(std::span<const GradientRule> rules) noexcept : rules_(rules), next_(registrations) {
  registrations = this;
}

const GradientRule* find_rule(std::string_view op) {
  // Searching the rows for every node of a graph would cost more than differentiating it.
  static const std::vector<const GradientRule*> by_operator = [] {
    std::vector<const GradientRule*> rules;
    for (const OpDef* definition : all_ops()) {
      rules.push_back(nullptr);
      for (const RuleRegistration* group = registrations; group != nullptr; group = group->next_) {
        for (const GradientRule& rule : group->rules_) {
          if (find_word(rule.ops, definition->name) >= 0) rules.back() = &rule;
        }
      }
    }
    return rules;
  }();
  const OpDef* definition = find_op(op);
  for (size_t i = 0; i < by_operator.size(); ++i) {
    if (all_ops()[i] == definition) return by_operator[i];
  }
  return nullptr;
}

}  // namespace weft::train
