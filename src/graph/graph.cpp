#include "graph/graph.h"

#include <algorithm>
#include <unordered_map>

#include "core/error.h"

namespace weft {

struct Graph::Index {
  std::unordered_map<std::string, ValueId> names;
  // For each node and each of its uses, where that use stands in the value's consumers, and for each
  // value and each of its consumers, which of that node's uses it is. Together they unlink a use in constant time,
  // however many nodes read the value.
  std::vector<std::vector<int32_t>> positions;
  std::vector<std::vector<int32_t>> slots;
  std::vector<std::vector<int32_t>> output_uses;  // For each value, the graph outputs that it is.
};

namespace {

template <class T>
std::vector<std::unique_ptr<T>> clone_all(const std::vector<std::unique_ptr<T>>& items) {
  std::vector<std::unique_ptr<T>> copies(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i]) copies[i] = std::make_unique<T>(*items[i]);
  }
  return copies;
}

}  // namespace

const ValueId& Node::use(size_t slot) const {
  if (slot < inputs.size()) return inputs[slot];
  slot -= inputs.size();
  return slot < captures.size() ? captures[slot] : after[slot - captures.size()];
}

Graph::Graph() : index_(std::make_unique<Index>()) {}

Graph::Graph(const Graph& other)
    : name(other.name),
      values_(clone_all(other.values_)),
      nodes_(clone_all(other.nodes_)),
      inputs_(other.inputs_),
      outputs_(other.outputs_),
      captures_(other.captures_),
      index_(std::make_unique<Index>(*other.index_)) {}

Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(const Graph& other) { return *this = Graph(other); }
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

ValueId Graph::add_value(std::string_view name, const ValueType& type) {
  if (find_value(name) != kNoId) fail(ErrorCode::kInvalidModel, "two values are named \"{}\"", name);
  const ValueId id = value_limit();
  index_->slots.emplace_back();
  index_->output_uses.emplace_back();
  values_.push_back(std::make_unique<GraphValue>());
  values_[id]->type = type;
  set_name(id, name);
  return id;
}

ValueId Graph::add_constant(Tensor tensor, std::string_view name) {
  return add_constant(std::make_shared<Constant>(std::move(tensor)), name);
}

ValueId Graph::add_constant(std::shared_ptr<Constant> constant, std::string_view name) {
  const ValueId id = add_value(name);
  set_constant(id, std::move(constant));
  return id;
}

void Graph::set_constant(ValueId id, std::shared_ptr<Constant> constant) {
  GraphValue& value = *values_[id];
  if (value.producer != kNoId)
    fail(ErrorCode::kInvalidModel, "\"{}\" is both a constant and a node's output", value.name);
  value.type = ValueType::tensor(constant->dtype(), constant->shape());
  value.constant = std::move(constant);
}

void Graph::set_type(ValueId id, const ValueType& type) { values_[id]->type = type; }

void Graph::set_name(ValueId id, std::string_view name) {
  std::string& current = values_[id]->name;
  if (current == name) return;
  std::string next(name);
  if (!next.empty() && !index_->names.try_emplace(next, id).second) {
    fail(ErrorCode::kInvalidModel, "two values are named \"{}\"", name);
  }
  if (!current.empty()) index_->names.erase(current);
  current = std::move(next);
}

void Graph::set_kept(ValueId id) { values_[id]->kept = true; }

void Graph::set_unfeedable(ValueId id) { values_[id]->feedable = false; }

void Graph::remove_value(ValueId id) {
  const GraphValue& value = *values_[id];
  if (value.producer != kNoId || !value.consumers.empty() || !index_->output_uses[id].empty()) {
    fail(ErrorCode::kInvalidModel, "cannot remove the value \"{}\", which is in use", value.name);
  }
  set_name(id, {});
  values_[id].reset();
}

ValueId Graph::find_value(std::string_view name) const {
  if (name.empty()) return kNoId;
  const auto found = index_->names.find(std::string(name));
  return found == index_->names.end() ? kNoId : found->second;
}

const Tensor* Graph::constant(ValueId id) const {
  return id != kNoId && value(id).constant && !value(id).kept ? value(id).constant->resident() : nullptr;
}

const Node* Graph::producer(ValueId id) const {
  return id != kNoId && value(id).producer != kNoId ? &node(value(id).producer) : nullptr;
}

bool Graph::is_exposed(ValueId id) const { return value(id).kept || !index_->output_uses[id].empty(); }

void Graph::check_node(const Node& node, NodeId replacing) const {
  for (const std::vector<ValueId>* list : {&node.inputs, &node.captures, &node.after, &node.outputs}) {
    for (const ValueId id : *list) {
      if (id != kNoId && !has_value(id)) {
        fail(ErrorCode::kInvalidModel, "node \"{}\" ({}) refers to value {}, which does not exist", node.name, node.op,
             id);
      }
    }
  }
  std::vector<ValueId> sorted = node.outputs;
  if (sorted.size() > 1) std::sort(sorted.begin(), sorted.end());
  for (size_t i = 0; i < sorted.size(); ++i) {
    if (sorted[i] == kNoId) continue;
    const GraphValue& output = value(sorted[i]);
    if ((output.producer != kNoId && output.producer != replacing) || output.constant ||
        (i > 0 && sorted[i] == sorted[i - 1])) {
      fail(ErrorCode::kInvalidModel, "the value \"{}\" is defined twice, the second time by {}", output.name,
           describe_node(*this, node));
    }
  }
}

void Graph::link_use(NodeId id, size_t slot) {
  const ValueId value = nodes_[id]->use(slot);
  if (value == kNoId) return;
  index_->positions[id][slot] = static_cast<int32_t>(values_[value]->consumers.size());
  values_[value]->consumers.push_back(id);
  index_->slots[value].push_back(static_cast<int32_t>(slot));
}

void Graph::unlink_use(NodeId id, size_t slot) {
  const ValueId value = nodes_[id]->use(slot);
  if (value == kNoId) return;
  std::vector<NodeId>& consumers = values_[value]->consumers;
  std::vector<int32_t>& slots = index_->slots[value];
  const int32_t position = index_->positions[id][slot];
  index_->positions[consumers.back()][slots.back()] = position;
  consumers[position] = consumers.back();
  slots[position] = slots.back();
  consumers.pop_back();
  slots.pop_back();
}

void Graph::link(NodeId id) {
  const Node& node = *nodes_[id];
  index_->positions[id].resize(node.use_count());
  for (size_t slot = 0; slot < node.use_count(); ++slot) link_use(id, slot);
  for (const ValueId output : node.outputs) {
    if (output != kNoId) values_[output]->producer = id;
  }
}

void Graph::unlink(NodeId id) {
  const Node& node = *nodes_[id];
  for (size_t slot = 0; slot < node.use_count(); ++slot) unlink_use(id, slot);
  for (const ValueId output : node.outputs) {
    if (output != kNoId) values_[output]->producer = kNoId;
  }
}

NodeId Graph::add_node(Node node) {
  if (nodes_.size() >= kMaxNodes) fail(ErrorCode::kLimit, "the graph has more than {} nodes", kMaxNodes);
  check_node(node, kNoId);
  const NodeId id = node_limit();
  index_->positions.emplace_back();
  nodes_.push_back(std::make_unique<Node>(std::move(node)));
  link(id);
  return id;
}

ValueId Graph::emit(std::string_view op, std::vector<ValueId> inputs, Attributes attributes,
                    std::string_view node_name) {
  const ValueId output = add_value();
  add_node({.op = std::string(op),
            .name = std::string(node_name),
            .inputs = std::move(inputs),
            .outputs = {output},
            .attributes = std::move(attributes)});
  return output;
}

Node Graph::remove_node(NodeId id) {
  unlink(id);
  Node node = std::move(*nodes_[id]);
  nodes_[id].reset();
  return node;
}

void Graph::replace_node(NodeId id, Node node) {
  check_node(node, id);
  unlink(id);
  *nodes_[id] = std::move(node);
  link(id);
}

void Graph::set_input(NodeId id, size_t index, ValueId value) {
  if (value != kNoId && !has_value(value)) fail(ErrorCode::kInvalidModel, "there is no value {}", value);
  Node& node = *nodes_[id];
  if (index >= node.inputs.size()) {
    unlink(id);
    node.inputs.resize(index + 1, kNoId);
    link(id);
  }
  unlink_use(id, index);
  node.inputs[index] = value;
  link_use(id, index);
}

Attributes& Graph::edit_attributes(NodeId id) { return nodes_[id]->attributes; }

void Graph::replace_uses(ValueId from, ValueId to) {
  if (from == to) return;
  while (!values_[from]->consumers.empty()) {
    const NodeId id = values_[from]->consumers.back();
    const auto slot = static_cast<size_t>(index_->slots[from].back());
    unlink_use(id, slot);
    nodes_[id]->use(slot) = to;
    link_use(id, slot);
  }
  for (const int32_t port : std::exchange(index_->output_uses[from], {})) {
    outputs_[port].value = to;
    index_->output_uses[to].push_back(port);
  }
  set_unfeedable(from);
  set_unfeedable(to);
}

std::vector<NodeId> Graph::node_ids() const {
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < node_limit(); ++id) {
    if (nodes_[id]) ids.push_back(id);
  }
  return ids;
}

void Graph::check_ports(const std::vector<Port>& ports) const {
  for (const Port& port : ports) {
    if (!has_value(port.value)) fail(ErrorCode::kInvalidModel, "the graph has no value for \"{}\"", port.name);
  }
}

void Graph::set_inputs(std::vector<Port> ports) {
  check_ports(ports);
  inputs_ = std::move(ports);
}

void Graph::set_outputs(std::vector<Port> ports) {
  check_ports(ports);
  for (const Port& port : outputs_) index_->output_uses[port.value].clear();
  outputs_ = std::move(ports);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    index_->output_uses[outputs_[i].value].push_back(static_cast<int32_t>(i));
  }
}

void Graph::set_captures(std::vector<ValueId> values) { captures_ = std::move(values); }

std::string_view node_label(const Graph& graph, const Node& node) {
  if (!node.name.empty()) return node.name;
  const ValueId output = node.output();
  return graph.has_value(output) && !graph.value(output).name.empty() ? graph.value(output).name : node.op;
}

std::string describe_node(const Graph& graph, const Node& node) {
  return format("node \"{}\" ({})", node_label(graph, node), node.op);
}

}  // namespace weft
