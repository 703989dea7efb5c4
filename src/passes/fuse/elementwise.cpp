#include "passes/fuse/elementwise.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/elementwise/chain.h"
#include "ops/elementwise/elementwise.h"
#include "passes/fuse/activations.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// The node as a step on its first one or two inputs.
std::optional<ChainStep> as_step(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1 || type_of(graph, node.output()).dtype != DType::kFloat32) return std::nullopt;
  if (node.inputs.size() == 2 && binary_kernel(node.op) != nullptr) return ChainStep{.binary = node.op};
  std::optional<kernels::Unary> unary;
  if (const std::optional<kernels::Activation> activation = as_activation(graph, node)) {
    unary = {.activation = *activation};
  } else if (node.op != "Pow") {
    unary = unary_kernel(node.op, node.attributes);
  } else if (const std::optional<double> exponent = scalar_of(graph, node.input(1))) {
    // An exponent of higher rank than the base would change the shape.
    if (type_of(graph, node.input(1)).shape.rank() <= type_of(graph, node.input(0)).shape.rank()) {
      unary = power_kernel(*exponent);
    }
  }
  if (!unary) return std::nullopt;
  return ChainStep{.unary = *unary};
}

size_t position_of(const std::vector<int32_t>& ids, int32_t id) {
  return static_cast<size_t>(std::find(ids.begin(), ids.end(), id) - ids.begin());
}

// Only speed depends on this, so a size that is not known is taken to be no broadcast.
bool looks_as_large(const Shape& part, const Shape& whole) {
  if (!part.has_rank() || !whole.has_rank() || part.rank() != whole.rank()) return false;
  for (size_t axis = 0; axis < part.rank(); ++axis) {
    if (part[axis] == 1 && whole[axis] != 1) return false;
  }
  return true;
}

// Grows backwards from its last node. A node joins only after all its readers, so the reverse order can be run.
class Chain {
 public:
  Chain(const Graph& graph, NodeId last, const ChainStep& step) : graph_(graph) {
    add(last, step);
    for (size_t i = 0; i < inputs_.size() && nodes_.size() < kMaxChainSteps;) i = absorb(inputs_[i]) ? 0 : i + 1;
  }

  const std::vector<NodeId>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }

  Attributes attributes() const {
    ChainStep steps[kMaxChainSteps];
    const size_t last = nodes_.size() - 1;
    for (size_t s = 0; s <= last; ++s) {
      steps[s] = steps_[last - s];
      for (size_t i = 0; i < operand_count(steps[s]); ++i) {
        const ValueId value = graph_.node(nodes_[last - s]).input(i);
        const size_t input = position_of(inputs_, value);
        steps[s].operands[i] =
            input < inputs_.size() ? input : kMaxChainInputs + last - position_of(nodes_, graph_.value(value).producer);
      }
    }
    return chain_attributes({steps, nodes_.size()});
  }

 private:
  static size_t operand_count(const ChainStep& step) { return step.binary.empty() ? 1 : 2; }

  bool add(NodeId id, const ChainStep& step) {
    const Node& node = graph_.node(id);
    std::vector<ValueId> inputs = inputs_;
    std::erase(inputs, node.output());
    for (size_t i = 0; i < operand_count(step); ++i) {
      if (position_of(inputs, node.input(i)) == inputs.size()) inputs.push_back(node.input(i));
    }
    if (inputs.size() > kMaxChainInputs) return false;
    inputs_ = std::move(inputs);
    steps_[nodes_.size()] = step;
    nodes_.push_back(id);
    return true;
  }

  bool absorb(ValueId id) {
    const GraphValue& value = graph_.value(id);
    if (value.producer == kNoId || graph_.is_exposed(id)) return false;
    // A smaller value would be computed again for each place that it is broadcast to.
    if (!looks_as_large(value.type.shape, type_of(graph_, graph_.node(nodes_[0]).output()).shape)) return false;
    for (const NodeId reader : value.consumers) {
      if (position_of(nodes_, reader) == nodes_.size()) return false;
    }
    const std::optional<ChainStep> step = as_step(graph_, graph_.node(value.producer));
    return step && add(value.producer, *step);
  }

  const Graph& graph_;
  std::vector<NodeId> nodes_;
  ChainStep steps_[kMaxChainSteps];
  std::vector<ValueId> inputs_;
};

}  // namespace

void fuse_elementwise(Graph& graph) {
  const std::vector<NodeId> order = topological_order(graph);
  for (size_t i = order.size(); i-- > 0;) {
    const NodeId id = order[i];
    if (!graph.has_node(id)) continue;
    const std::optional<ChainStep> step = as_step(graph, graph.node(id));
    if (!step) continue;
    const Chain chain(graph, id, *step);
    if (chain.nodes().size() < 2) continue;
    std::vector<ValueId> replaced = graph.node(id).inputs;
    replace_op(graph, id, "weft.Elementwise", chain.inputs(), chain.attributes());
    remove_unused(graph, std::move(replaced));
  }
}

}  // namespace weft
