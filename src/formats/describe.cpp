// From ids to names.
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "formats/spec.h"
#include "graph/algorithms.h"

namespace weft {
namespace {

// `wanted` if it is free, or else the same with a number. Each name remembers the last number that it was given.
std::string claim(NameIndex& taken, const std::string& wanted) {
  std::string name = wanted;
  while (taken.contains(name)) name = format("{}_{}", wanted, ++taken[wanted]);
  taken[name] = 0;
  return name;
}

ValueType port_type(const Graph& graph, const Port& port) {
  ValueType type = port.declared;
  const ValueType& inferred = graph.value(port.value).type;
  if (type.kind == ValueKind::kNone) return inferred;
  if (type.kind != inferred.kind) return type;
  if (type.dtype == DType::kUnknown) type.dtype = inferred.dtype;
  if (!type.shape.has_rank()) type.shape = inferred.shape;
  return type;
}

class Describer {
 public:
  Describer(const Graph& graph, GraphSpec& root) : root_(root) {
    for_each_graph(graph, [&](const Graph& g) {
      for (ValueId id = 0; id < g.value_limit(); ++id) {
        if (g.has_value(id) && g.value(id).constant) ++weights_[g.value(id).constant.get()].uses;
      }
    });
    std::vector<std::string> names(graph.value_limit());
    // The ports of the main graph are its public names, and go to no other value.
    for (const Port& port : graph.inputs()) {
      if (!port.name.empty()) names[port.value] = claim(values_, port.name);
    }
    for (const Port& port : graph.outputs()) {
      if (port.name.empty() || values_.contains(port.name)) continue;
      claim(values_, port.name);
      const std::string& own = graph.value(port.value).name;
      if (names[port.value].empty() && (own.empty() || own == port.name)) names[port.value] = port.name;
    }
    describe(graph, std::move(names), root);
  }

 private:
  struct Weight {
    int32_t uses = 0;
    std::string name;
  };

  void name_values(const Graph& graph, std::vector<std::string>& names, GraphSpec& spec) {
    // Values that have names go first, so that none loses its own to one that is made up.
    for (const bool named : {true, false}) {
      for (ValueId id = 0; id < graph.value_limit(); ++id) {
        if (!graph.has_value(id) || graph.value(id).name.empty() == named) continue;
        const GraphValue& value = graph.value(id);
        Weight* weight = value.constant ? &weights_[value.constant.get()] : nullptr;
        if (weight != nullptr && !weight->name.empty()) {
          names[id] = weight->name;
          continue;
        }
        if (names[id].empty()) names[id] = claim(values_, named ? value.name : "value");
        if (weight == nullptr) continue;
        weight->name = names[id];
        // From the main graph, every subgraph can see it.
        (weight->uses > 1 ? root_ : spec).constants.push_back({names[id], value.constant});
      }
    }
  }

  // `names` holds those that are already settled: of captures, or of the main graph's ports.
  void describe(const Graph& graph, std::vector<std::string> names, GraphSpec& spec) {
    name_values(graph, names, spec);
    spec.name = graph.name;
    for (const Port& port : graph.inputs()) {
      spec.inputs.push_back({names[port.value], port_type(graph, port), {}});
      if (port.fallback) spec.constants.push_back({names[port.value], port.fallback});
    }
    std::vector<bool> is_output(names.size());
    for (const Port& port : graph.outputs()) {
      const std::string& value = names[port.value];
      std::string name = port.name.empty() ? value : port.name;
      ValueType type = port_type(graph, port);
      if (&spec != &root_) {
        // In a branch that cannot run, our inference and ONNX's may disagree, which its checker would refuse.
        type.shape = port.declared.shape;
        // onnxruntime wants each output of a subgraph to come from a node of its own.
        const bool is_own = graph.value(port.value).producer != kNoId && !is_output[port.value];
        name = is_own ? value : claim(values_, name);
        is_output[port.value] = true;
      }
      spec.outputs.push_back({name, type, name == value ? std::string() : value});
    }
    for (const NodeId id : topological_order(graph)) describe_node(graph.node(id), names, spec.nodes.emplace_back());
  }

  void describe_node(const Node& node, const std::vector<std::string>& names, NodeSpec& spec) {
    require_portable(node.op);
    spec.op = node.op;
    if (!node.name.empty()) spec.name = claim(nodes_, node.name);
    for (const ValueId id : node.inputs) spec.inputs.push_back(id == kNoId ? std::string() : names[id]);
    for (const ValueId id : node.outputs) spec.outputs.push_back(id == kNoId ? std::string() : names[id]);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind() != AttributeKind::kGraph) {
        spec.attributes.set(attribute);
        continue;
      }
      const Graph& subgraph = attribute.as_graph();
      std::vector<std::string> inner(subgraph.value_limit());
      for (size_t i = 0; i < subgraph.captures().size() && i < node.captures.size(); ++i) {
        const ValueId id = subgraph.captures()[i];
        if (id != kNoId && node.captures[i] != kNoId && !subgraph.value(id).constant)
          inner[id] = names[node.captures[i]];
      }
      spec.subgraphs.emplace_back().attribute = attribute.name();
      describe(subgraph, std::move(inner), spec.subgraphs.back());
    }
  }

  GraphSpec& root_;
  NameIndex values_;
  NameIndex nodes_;
  std::unordered_map<const Constant*, Weight> weights_;
};

}  // namespace

ModelSpec describe_model(const Graph& graph, const Metadata& metadata) {
  ModelSpec spec;
  spec.metadata = metadata;
  spec.opsets.push_back({"", kNewestOpset});
  spec.opsets.push_back({kMlDomain, kNewestMlOpset});
  const Describer describer(graph, spec.graph);
  return spec;
}

}  // namespace weft
