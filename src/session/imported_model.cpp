#include "session/imported_model.h"

#include <algorithm>

#include "decoders/whole_texts.h"
#include "exec/weights.h"
#include "graph/algorithms.h"
#include "ops/linear/layers.h"
#include "ops/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"
#include "session/request.h"
#include "session/session.h"

namespace weft {
namespace {

// Exporters give equal tensors, such as a fresh layer's variance, one value and an Identity for each other name.
bool is_setting(const Graph& graph, ValueId weight) {
  std::vector<ValueId> aliases(1, weight);
  bool is_read = false;
  while (!aliases.empty()) {
    const ValueId id = aliases.back();
    aliases.pop_back();
    for (const NodeId reader : graph.value(id).consumers) {
      const Node& node = graph.node(reader);
      if (node.op == "Identity" && node.output() != kNoId) {
        aliases.push_back(node.output());
        continue;
      }
      const auto position =
          static_cast<size_t>(std::find(node.inputs.begin(), node.inputs.end(), id) - node.inputs.begin());
      if (!require_op(node.op).setting_inputs.contains(position)) return false;
      is_read = true;
    }
  }
  return is_read;
}

// Makes each of these constants a value that the graph is given, and returns those: kNoId for one that it lacks.
std::vector<ValueId> lift_constants(Graph& graph, const ConstantIndex& constants) {
  std::vector<ValueId> lifted(constants.size(), kNoId);
  const auto value_for = [&](size_t index) {
    if (lifted[index] == kNoId) lifted[index] = graph.add_value();
    return lifted[index];
  };
  for (ValueId id = graph.value_limit(); id-- > 0;) {
    if (!graph.has_value(id) || !graph.value(id).constant) continue;
    const auto found = constants.find(graph.value(id).constant.get());
    if (found == constants.end()) continue;
    graph.replace_uses(id, value_for(found->second));
    graph.remove_value(id);
  }
  for (const NodeId id : graph.node_ids()) {
    if (!has_subgraphs(graph.node(id))) continue;
    Node node = graph.node(id);
    for (Attribute& attribute : node.attributes) {
      if (attribute.kind() != AttributeKind::kGraph) continue;
      Graph& subgraph = attribute.edit_graph();
      const std::vector<ValueId> inner = lift_constants(subgraph, constants);
      std::vector<ValueId> captures = subgraph.captures();
      captures.resize(node.captures.size(), kNoId);
      for (size_t i = 0; i < inner.size(); ++i) {
        if (inner[i] == kNoId) continue;
        node.captures.push_back(value_for(i));
        captures.push_back(inner[i]);
      }
      subgraph.set_captures(std::move(captures));
    }
    pad_captures(node);
    graph.replace_node(id, std::move(node));
  }
  return lifted;
}

void leave_out(Graph& graph, const Port& port) {
  if (port.fallback) return graph.set_constant(port.value, port.fallback);
  if (decoders::supply_for_whole_texts(graph, port)) return;
  if (!port.declared.optional) fail(ErrorCode::kInvalidInput, "missing input \"{}\" ({})", port.name, port.declared);
  ValueType item = port.declared;
  item.optional = false;
  Node empty = {.op = "Optional"};
  empty.outputs.push_back(port.value);
  empty.attributes.set(Attribute::of_type("type", item));
  graph.add_node(std::move(empty));
}

// Functions share weights that are packed already. Any others they each pack for themselves.
void pack_layers(const Graph& graph) {
  WeightPacker packer(graph);
  for (const NodeId id : graph.node_ids()) {
    if (is_layer(graph.node(id))) packer.pack(graph, graph.node(id), require_op(graph.node(id).op));
  }
}

Port port_of(const ImportedModel::Weight& weight) {
  return {.name = weight.name, .declared = ValueType::tensor(weight.constant->dtype(), weight.constant->shape())};
}

}  // namespace

ImportedModel::ImportedModel(Model model) : model_(std::move(model)) {
  require_supported(graph());
  // Then each weight is a constant of the graph whose nodes read it.
  Graph sunk = graph();
  sink_constants(sunk);
  infer_types(sunk);
  pack_layers(sunk);
  const auto visit = [&](const Graph& owner, ValueId id, const std::shared_ptr<Constant>& constant) {
    if (!constant || !is_in(constant->dtype(), kFloatTypes)) return;
    Weight* weight = add_weight(owner.value(id).name, constant);
    if (weight == nullptr) return;
    // PyTorch calls the literals of a program "Constant_output_0".
    weight->is_parameter &= constant->shape().rank() > 0 && constant->count() > 0 &&
                            !weight->name.contains("Constant_") && !is_setting(owner, id);
  };
  for (const Port& port : sunk.inputs()) visit(sunk, port.value, port.fallback);
  for_each_graph(sunk, [&](const Graph& owner) {
    for (ValueId id = 0; id < owner.value_limit(); ++id) {
      if (owner.has_value(id)) visit(owner, id, owner.value(id).constant);
    }
  });
}

// Null for a constant with no name, which the file did not have.
ImportedModel::Weight* ImportedModel::add_weight(const std::string& name, const std::shared_ptr<Constant>& constant) {
  if (const auto found = by_constant_.find(constant.get()); found != by_constant_.end())
    return &weights_[found->second];
  if (name.empty()) return nullptr;
  std::string unique = name;
  while (by_name_.contains(unique)) unique += format("_{}", weights_.size());
  by_name_[unique] = static_cast<int32_t>(weights_.size());
  by_constant_[constant.get()] = weights_.size();
  weights_.push_back({std::move(unique), constant});
  return &weights_.back();
}

const ImportedModel::Weight& ImportedModel::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) fail(ErrorCode::kInvalidInput, "the model has no weight or input \"{}\"", name);
  return weights_[found->second];
}

Graph ImportedModel::bind(std::span<const std::string> names) const {
  Graph bound = graph();
  // The file's seeds would start again with each gradient that is compiled, and repeat a mask.
  drop_seeds(bound);
  NameIndex positions;
  for (size_t i = 0; i < names.size(); ++i) positions[names[i]] = static_cast<int32_t>(i);
  std::vector<Port> inputs(names.size());
  for (const Port& port : graph().inputs()) {
    const auto found = positions.find(port.name);
    if (found == positions.end()) {
      leave_out(bound, port);
    } else {
      inputs[found->second] = {.value = port.value, .name = port.name, .declared = port.declared};
    }
  }
  ConstantIndex constants;
  for (size_t i = 0; i < names.size(); ++i) {
    if (inputs[i].value != kNoId) continue;
    const Weight& weight = find(names[i]);
    inputs[i] = port_of(weight);
    constants.try_emplace(weight.constant.get(), constants.size());
  }
  const std::vector<ValueId> lifted = lift_constants(bound, constants);
  size_t next = 0;
  for (Port& port : inputs) {
    if (port.value == kNoId) port.value = lifted[next++];
  }
  bound.set_inputs(std::move(inputs));
  infer_types(bound);
  return bound;
}

Model ImportedModel::with_weights(std::span<const std::string> names, std::span<const Value> values) const {
  std::vector<std::shared_ptr<Constant>> replacements(weights_.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const Weight& weight = find(names[i]);
    check_feed(port_of(weight), values[i]);
    replacements[&weight - weights_.data()] = std::make_shared<Constant>(values[i].tensor());
  }
  const auto replaced = [&](const std::shared_ptr<Constant>& constant) {
    const auto found = by_constant_.find(constant.get());
    return found != by_constant_.end() && replacements[found->second] ? replacements[found->second] : constant;
  };
  Model model = model_;
  std::vector<Port> inputs = graph().inputs();
  for (Port& port : inputs) port.fallback = replaced(port.fallback);
  model.graph.set_inputs(std::move(inputs));
  edit_each_graph(model.graph, [&](Graph& owner) {
    for (ValueId id = 0; id < owner.value_limit(); ++id) {
      if (owner.has_value(id) && owner.value(id).constant) owner.set_constant(id, replaced(owner.value(id).constant));
    }
  });
  detach_constants(model.graph);
  infer_types(model.graph);
  return model;
}

}  // namespace weft
