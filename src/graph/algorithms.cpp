#include "graph/algorithms.h"

#include <unordered_set>

#include "core/error.h"

namespace weft {

std::vector<NodeId> producers_first(const Graph& graph, std::span<const NodeId> roots,
                                    FunctionRef<bool(ValueId)> follow) {
  enum State : uint8_t { kNew, kOpen, kDone };
  std::vector<uint8_t> states(graph.node_limit(), kNew);
  std::vector<NodeId> order;
  std::vector<NodeId> path;
  std::vector<int32_t> next_use;  // Of each node on the path.
  const auto enter = [&](NodeId id) {
    if (states[id] == kOpen) {
      fail(ErrorCode::kInvalidModel, "the graph has a cycle through {}", describe_node(graph, graph.node(id)));
    }
    if (states[id] == kDone) return;
    states[id] = kOpen;
    path.push_back(id);
    next_use.push_back(0);
  };
  for (const NodeId root : roots) {
    enter(root);
    while (!path.empty()) {
      const Node& node = graph.node(path.back());
      const auto slot = static_cast<size_t>(next_use.back()++);
      if (slot < node.use_count()) {
        const ValueId id = node.use(slot);
        if (id != kNoId && graph.value(id).producer != kNoId && follow(id)) enter(graph.value(id).producer);
        continue;
      }
      states[path.back()] = kDone;
      order.push_back(path.back());
      path.pop_back();
      next_use.pop_back();
    }
  }
  return order;
}

std::vector<NodeId> topological_order(const Graph& graph) {
  return producers_first(graph, graph.node_ids(), [](ValueId) { return true; });
}

namespace {

void validate_one(const Graph& graph) {
  std::vector<uint8_t> bound(graph.value_limit());
  const auto bind = [&](ValueId id) {
    if (!graph.has_value(id)) fail(ErrorCode::kInvalidModel, "the graph \"{}\" has no value {}", graph.name, id);
    const GraphValue& value = graph.value(id);
    if (bound[id] != 0 || value.producer != kNoId || value.constant) {
      fail(ErrorCode::kInvalidModel, "the value \"{}\" is an input of the graph, and is defined again", value.name);
    }
    bound[id] = 1;
  };
  for (const Port& port : graph.inputs()) bind(port.value);
  for (const ValueId id : graph.captures()) {
    if (id != kNoId) bind(id);
  }
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (!graph.has_value(id)) continue;
    const GraphValue& value = graph.value(id);
    if (bound[id] != 0 || value.producer != kNoId || value.constant) continue;
    if (!value.consumers.empty()) {
      fail(ErrorCode::kInvalidModel, "{} reads \"{}\", which nothing defines",
           describe_node(graph, graph.node(value.consumers[0])), value.name);
    }
    if (graph.is_exposed(id)) fail(ErrorCode::kInvalidModel, "nothing defines the output \"{}\"", value.name);
  }
  for (const NodeId id : topological_order(graph)) {
    const Node& node = graph.node(id);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind() == AttributeKind::kGraph && attribute.as_graph().captures().size() > node.captures.size()) {
        fail(ErrorCode::kInvalidModel, "{} has {} captures, but its {} expects {}", describe_node(graph, node),
             node.captures.size(), attribute.name(), attribute.as_graph().captures().size());
      }
    }
  }
}

}  // namespace

void validate(const Graph& graph) { for_each_graph(graph, &validate_one); }

void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit) {
  std::vector<const Graph*> graphs = {&graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    const Graph& current = *graphs[i];
    visit(current);
    for (const NodeId id : current.node_ids()) {
      for (const Attribute& attribute : current.node(id).attributes) {
        if (attribute.kind() == AttributeKind::kGraph) graphs.push_back(&attribute.as_graph());
      }
    }
  }
}

void edit_each_graph(Graph& graph, FunctionRef<void(Graph&)> edit) {
  std::vector<Graph*> graphs = {&graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    Graph& current = *graphs[i];
    edit(current);
    for (const NodeId id : current.node_ids()) {
      for (Attribute& attribute : current.edit_attributes(id)) {
        if (attribute.kind() == AttributeKind::kGraph) graphs.push_back(&attribute.edit_graph());
      }
    }
  }
}

int64_t parameter_count(const Graph& graph) {
  std::unordered_set<const void*> seen;
  int64_t count = 0;
  for_each_graph(graph, [&](const Graph& current) {
    for (ValueId id = 0; id < current.value_limit(); ++id) {
      const Constant* constant = current.has_value(id) ? current.value(id).constant.get() : nullptr;
      if (constant != nullptr && seen.insert(constant).second) count += static_cast<int64_t>(constant->count());
    }
  });
  return count;
}

}  // namespace weft
