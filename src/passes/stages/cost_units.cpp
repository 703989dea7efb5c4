#include "passes/stages/cost_units.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "passes/rewrite/rewrite.h"
#include "passes/stages/split.h"

namespace weft {
namespace {

// About what one core does in a millisecond. A plan depends only on their ratio.
constexpr double kFlopsPerMs = 50e6;
constexpr double kBytesPerMs = 10e6;

constexpr size_t kLongestDescription = 48;
// A node that more than one unit reads.
constexpr NodeId kShared = -2;

double elements_in(const Shape& shape) {
  double count = 1;
  for (const Dim dim : shape) count *= is_known(dim) ? static_cast<double>(dim) : 1;
  return count;
}

double bytes_in(const ValueType& type) {
  return type.dtype == DType::kUnknown ? 0 : elements_in(type.shape) * static_cast<double>(width_of(type.dtype));
}

double output_bytes(const Graph& graph, const Node& node) {
  double bytes = 0;
  for (const ValueId id : node.outputs) bytes += bytes_in(type_of(graph, id));
  return bytes;
}

double subgraph_weight_bytes(const Node& node) {
  double bytes = 0;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::kGraph) continue;
    for_each_graph(attribute.as_graph(), [&](const Graph& inner) {
      for (ValueId id = 0; id < inner.value_limit(); ++id) {
        if (inner.has_value(id) && inner.value(id).constant) bytes += bytes_in(inner.value(id).type);
      }
    });
  }
  return bytes;
}

bool is_product(const Node& node) {
  const Work work = require_op(node.op).work;
  return work != Work::kPerElement && work != Work::kLookup && work != Work::kDense;
}

// Multiplications and additions, for a product with these weights, if it has any.
double product_flops(const Graph& graph, const Node& node, const Shape& weights) {
  const Shape& x = type_of(graph, node.input(0)).shape;
  const Shape& y = type_of(graph, node.output()).shape;
  const Work work = require_op(node.op).work;
  if (work == Work::kConvolution) return 2 * elements_in(y) * elements_in(weights.slice(1));
  if (work == Work::kTransposedConvolution) return 2 * elements_in(x) * elements_in(weights.slice(1));
  const double depth = elements_in({x.dim(-1)});
  if (work == Work::kMatrixProduct || work == Work::kPackedMatrixProduct || !weights.has_rank()) {
    return 2 * elements_in(y) * depth;
  }
  return 2 * elements_in(x) / std::max(depth, 1.0) * elements_in(weights);
}

class UnitFinder {
 public:
  explicit UnitFinder(const Graph& graph)
      : graph_(graph),
        parts_(graph),
        ends_unit_(graph.node_limit()),
        unit_of_node_(graph.node_limit(), kNoId),
        unit_of_value_(graph.value_limit(), kNoId),
        seen_by_(graph.value_limit(), kNoId) {}

  std::vector<CostUnit> find(const Graph* fused) {
    for (const Port& port : graph_.outputs()) end_at(port.value);
    for (const NodeId id : parts_.order) {
      const Node& node = graph_.node(id);
      if (parts_.is_fixed[id] != 0) continue;
      if (fused != nullptr) {
        // A fusion keeps the id of its last node.
        if (fused->has_node(id)) ends_unit_[id] = 1;
      } else if (has_subgraphs(node) || (is_product(node) && weights_of(node).has_rank())) {
        const Node* before = graph_.producer(node.input(0));
        end_at(before != nullptr && before->op == "DequantizeLinear" ? before->input(0) : node.input(0));
      }
    }
    end_at_forks();
    for (const Port& port : graph_.inputs()) {
      unit_of_value_[port.value] = static_cast<int32_t>(units_.size());
      units_.push_back(
          {.id = port.name, .description = "Input", .activation_bytes = bytes_in(type_of(graph_, port.value))});
    }
    for (const NodeId id : parts_.order) {
      if (ends_unit_[id] != 0) add_unit(id);
    }
    if (fused != nullptr) assign_fused(*fused);
    return std::move(units_);
  }

 private:
  void end_at(ValueId id) {
    if (graph_.producer(id) != nullptr) ends_unit_[graph_.value(id).producer] = 1;
  }

  // The shape of the largest input of rank 2 or more that depends on weights alone. Without a rank if there is none.
  Shape weights_of(const Node& node) const {
    Shape largest = Shape::unknown_rank();
    for (const ValueId id : node.inputs) {
      const Shape& shape = type_of(graph_, id).shape;
      if (shape.rank() < 2 || elements_in(shape) < elements_in(largest)) continue;
      const GraphValue& value = graph_.value(id);
      if (value.constant || (value.producer != kNoId && parts_.is_fixed[value.producer] != 0)) largest = shape;
    }
    return largest;
  }

  // What several units read must be a unit too, unless each can compute it.
  void end_at_forks() {
    std::vector<NodeId> reader(graph_.node_limit(), kNoId);
    for (size_t i = parts_.order.size(); i-- > 0;) {
      const NodeId id = parts_.order[i];
      if (reader[id] == kShared && parts_.is_repeatable[id] == 0) ends_unit_[id] = 1;
      const NodeId end = ends_unit_[id] != 0 ? id : reader[id];
      const Node& node = graph_.node(id);
      for (size_t slot = 0; slot < node.use_count(); ++slot) {
        if (graph_.producer(node.use(slot)) == nullptr) continue;
        NodeId& known = reader[graph_.value(node.use(slot)).producer];
        known = known == kNoId || known == end ? end : kShared;
      }
    }
  }

  void add_unit(NodeId end) {
    const auto index = static_cast<int32_t>(units_.size());
    CostUnit& unit = units_.emplace_back();
    unit.activation_bytes = output_bytes(graph_, graph_.node(end));
    for (const ValueId id : graph_.node(end).outputs) {
      if (id == kNoId) continue;
      if (unit.id.empty()) unit.id = parts_.labels[id];
      unit_of_value_[id] = index;
    }
    for (std::vector<NodeId> pending = {end}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (unit_of_node_[id] == index) continue;
      unit_of_node_[id] = index;
      const Node& node = graph_.node(id);
      add_work(unit, node, parts_.is_fixed[id] != 0);
      for (size_t slot = 0; slot < node.use_count(); ++slot) {
        const ValueId input = node.use(slot);
        if (input == kNoId || std::exchange(seen_by_[input], index) == index) continue;
        const int32_t source = unit_of_value_[input];
        if (graph_.value(input).constant) {
          unit.parameter_bytes += bytes_in(type_of(graph_, input));
        } else if (source == kNoId) {
          pending.push_back(graph_.value(input).producer);
        } else if (std::find(unit.inputs.begin(), unit.inputs.end(), source) == unit.inputs.end()) {
          unit.inputs.push_back(source);
        }
      }
    }
  }

  void add_work(CostUnit& unit, const Node& node, bool is_fixed) const {
    // Nodes come last first.
    if (unit.description.size() < kLongestDescription && (!is_fixed || unit.description.empty())) {
      unit.description = unit.description.empty() ? node.op : format("{}+{}", node.op, unit.description);
    }
    const double inner_bytes = subgraph_weight_bytes(node);
    unit.parameter_bytes += inner_bytes;
    if (is_fixed || has_trait(node, kView)) return;
    double bytes = inner_bytes + output_bytes(graph_, node);
    if (is_product(node)) {
      const Shape weights = weights_of(node);
      unit.milliseconds += product_flops(graph_, node, weights) / kFlopsPerMs;
      bytes += bytes_in(ValueType::tensor(type_of(graph_, node.input(1)).dtype, weights));
    }
    unit.milliseconds += bytes / kBytesPerMs;
  }

  // A node that `specialize` added, such as a change of layout, works for the node whose output it gives, or else for
  // its reader.
  void assign_fused(const Graph& fused) {
    std::vector<int32_t> units(fused.node_limit(), kNoId);
    const std::vector<NodeId> order = topological_order(fused);
    for (size_t i = order.size(); i-- > 0;) {
      const NodeId id = order[i];
      const Node& node = fused.node(id);
      const NodeId original =
          graph_.has_node(id) ? id : (graph_.has_value(node.output()) ? graph_.value(node.output()).producer : kNoId);
      if (original != kNoId) units[id] = unit_of_node_[original];
      if (units[id] == kNoId) continue;
      units_[units[id]].fused_nodes.push_back(id);
      for (size_t slot = 0; slot < node.use_count(); ++slot) {
        if (fused.producer(node.use(slot)) != nullptr) units[fused.value(node.use(slot)).producer] = units[id];
      }
    }
  }

  const Graph& graph_;
  GraphParts parts_;
  std::vector<uint8_t> ends_unit_;
  std::vector<int32_t> unit_of_node_;
  std::vector<int32_t> unit_of_value_;  // Only of inputs and of units' results.
  std::vector<int32_t> seen_by_;
  std::vector<CostUnit> units_;
};

}  // namespace

std::vector<CostUnit> find_cost_units(const Graph& graph, const Graph* fused) { return UnitFinder(graph).find(fused); }

}  // namespace weft
