#include "passes/rewrite/pattern.h"

#include <algorithm>
#include <cmath>

#include "graph/algorithms.h"

namespace weft {
namespace {

using Kind = PatternTerm::Kind;

// One rounding error of the type. Exporters write float32 constants into float64 models too.
double precision_of(DType dtype) {
  return dtype == DType::kFloat16 ? 0x1p-11 : dtype == DType::kBfloat16 ? 0x1p-8 : 0x1p-23;
}

// Searches depth first. It recurses once per term of the pattern, whatever the size of the graph.
class Matcher : public Match {
 public:
  Matcher(Graph& target, std::span<const PatternTerm> terms) : Match(target), terms_(terms) {}

  bool apply(const Fusion& fusion, int term, NodeId root) {
    fusion_ = &fusion;
    root_ = root;
    bindings_.clear();
    steps_.clear();
    const Goal goal{term, graph.node(root).output(), nullptr, false, nullptr};
    return solve(&goal);
  }

 private:
  // What is left to match, as a list that lives on the stack.
  struct Goal {
    int term;
    ValueId value;
    const Node* reader;
    bool shared;
    const Goal* next;
  };
  struct Step {
    NodeId node;
    bool shared;
  };

  bool solve(const Goal* goal) {
    if (goal == nullptr) return is_self_contained() && rewrite();
    const PatternTerm& term = terms_[goal->term];
    if (term.kind == Kind::kAny) return solve(goal->next);
    if (term.kind == Kind::kEither) return solve_as(term.children[0], *goal) || solve_as(term.children[1], *goal);
    if (term.kind == Kind::kNamed) return bind(term, *goal);
    if (goal->value == kNoId) return term.may_be_omitted && bind(term, *goal);
    if (term.kind == Kind::kNode) return solve_node(term, *goal);
    if (term.kind == Kind::kLeaf) return bind(term, *goal);

    const Tensor* tensor = graph.constant(goal->value);
    if (tensor == nullptr || (term.kind != Kind::kConstant && !is_scalar(*tensor, *goal))) return false;
    if (term.kind != Kind::kNumber) return bind(term, *goal);
    const double tolerance = term.tolerance + precision_of(tensor->dtype());
    return std::abs(tensor->real_at(0) - term.number) <= tolerance * std::abs(term.number) && solve(goal->next);
  }

  bool solve_as(int term, Goal goal) {
    goal.term = term;
    return solve(&goal);
  }

  // Broadcasting by it must not add axes.
  bool is_scalar(const Tensor& tensor, const Goal& goal) const {
    if (tensor.count() != 1 || tensor.dtype() == DType::kString) return false;
    if (tensor.rank() == 0 || goal.reader == nullptr) return true;
    return std::any_of(goal.reader->inputs.begin(), goal.reader->inputs.end(), [&](ValueId other) {
      return other != goal.value && type_of(graph, other).shape.rank() >= tensor.rank();
    });
  }

  bool bind(const PatternTerm& term, const Goal& goal) {
    const Binding* earlier = find(term.text);
    if (earlier != nullptr && earlier->value != goal.value) return false;
    const bool is_leaf = term.kind != Kind::kNamed;
    bindings_.push_back({term.text, goal.value, is_leaf && (earlier == nullptr || earlier->is_leaf)});
    if (is_leaf ? solve(goal.next) : solve_as(term.children[0], goal)) return true;
    bindings_.pop_back();
    return false;
  }

  bool solve_node(const PatternTerm& term, const Goal& goal) {
    const GraphValue& value = graph.value(goal.value);
    if (value.producer == kNoId || (value.kept && goal.reader != nullptr)) return false;
    const Node& node = graph.node(value.producer);
    if (!node.after.empty()) return false;
    if (term.text == "*" ? has_subgraphs(node) : find_word(term.text, node.op) < 0) return false;
    if (node.output(term.output) != goal.value) return false;
    const size_t arity = term.children.size();
    for (size_t i = arity; i < node.inputs.size() && !term.more_inputs; ++i) {
      if (node.inputs[i] != kNoId) return false;
    }

    const bool shared = term.shared || goal.shared;
    std::vector<Goal> goals(arity);
    for (size_t i = 0; i < arity; ++i) {
      goals[i] = {term.children[i], node.input(i), &node, shared, i + 1 < arity ? &goals[i + 1] : goal.next};
    }
    steps_.push_back({value.producer, shared});
    if (solve(arity == 0 ? goal.next : goals.data())) return true;
    if (arity >= 1 && node.inputs.size() == 2 && node.inputs[0] != node.inputs[1] && has_trait(node, kCommutative)) {
      goals[0].value = node.inputs[1];
      if (arity >= 2) goals[1].value = node.inputs[0];
      if (solve(goals.data())) return true;
    }
    steps_.pop_back();
    return false;
  }

  bool is_absorbed(NodeId id) const {
    return std::any_of(steps_.begin(), steps_.end(), [&](Step step) { return step.node == id && !step.shared; });
  }

  bool is_self_contained() const {
    for (const Step step : steps_) {
      if (step.shared || step.node == root_) continue;
      for (const ValueId output : graph.node(step.node).outputs) {
        if (output == kNoId) continue;
        if (graph.is_exposed(output)) return false;
        for (const NodeId reader : graph.value(output).consumers) {
          if (!is_absorbed(reader)) return false;
        }
      }
    }
    // In Add(Relu(x), y), y may not be the Relu's own output.
    for (const Binding& binding : bindings_) {
      const Binding& latest = *find(binding.name);
      if (latest.is_leaf && latest.value != kNoId && is_absorbed(graph.value(latest.value).producer)) return false;
    }
    return !steps_.empty();
  }

  bool rewrite() {
    std::vector<ValueId> read;
    std::vector<ValueId> bypassed;
    for (const Step step : steps_) {
      const Node& node = graph.node(step.node);
      read.insert(read.end(), node.inputs.begin(), node.inputs.end());
      if (step.node != root_) bypassed.insert(bypassed.end(), node.outputs.begin(), node.outputs.end());
    }
    read.push_back(root().output());
    const bool root_was_used = is_used(graph, read.back());
    if (!fusion_->rewrite(*this)) return false;
    if (!root_was_used) read.pop_back();
    for (const ValueId value : bypassed) {
      if (graph.has_value(value)) graph.set_unfeedable(value);
    }
    remove_unused(graph, std::move(read));
    return true;
  }

  std::span<const PatternTerm> terms_;
  const Fusion* fusion_ = nullptr;
  std::vector<Step> steps_;
};

}  // namespace

const Match::Binding* Match::find(std::string_view name) const {
  for (size_t i = bindings_.size(); i-- > 0;) {
    if (bindings_[i].name == name) return &bindings_[i];
  }
  return nullptr;
}

ValueId Match::operator[](const char* name) const {
  const Binding* binding = find(name);
  return binding != nullptr ? binding->value : kNoId;
}

const Node& Match::node(const char* name) const { return *graph.producer((*this)[name]); }

const ValueType& Match::type(const char* name) const { return type_of(graph, (*this)[name]); }

const Tensor* Match::constant(const char* name) const { return graph.constant((*this)[name]); }

double Match::scalar(const char* name, double fallback) const {
  return scalar_of(graph, (*this)[name]).value_or(fallback);
}

bool Match::replace(std::string_view op, std::initializer_list<ValueId> inputs, const Attributes& attributes) {
  return replace(op, std::span(inputs.begin(), inputs.size()), attributes);
}

bool Match::replace(std::string_view op, std::span<const ValueId> inputs, const Attributes& attributes) {
  replace_op(graph, root_, op, inputs, attributes);
  return true;
}

bool Match::replace_with(ValueId value) { return forward_value(graph, root().output(), value); }

bool fuse(Graph& graph, std::span<const Fusion> fusions, std::span<const PatternPart> parts, FusionOrder order) {
  std::vector<PatternTerm> terms;
  std::vector<int> roots;
  for (const Fusion& fusion : fusions) roots.push_back(parse_pattern(fusion.pattern, parts, terms));

  std::vector<NodeId> nodes = topological_order(graph);
  if (order == FusionOrder::kConsumersFirst) std::reverse(nodes.begin(), nodes.end());
  Matcher matcher(graph, terms);
  bool changed = false;
  for (const NodeId id : nodes) {
    for (size_t i = 0; i < fusions.size() && graph.has_node(id); ++i) {
      if (!matcher.apply(fusions[i], roots[i], id)) continue;
      changed = true;
      break;
    }
  }
  return changed;
}

}  // namespace weft
