#include "passes/stages/split.h"

#include <algorithm>

#include "formats/spec.h"
#include "graph/algorithms.h"
#include "ops/traits.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

using enum ErrorCode;

// Later than any stage.
constexpr int32_t kNever = INT32_MAX;

std::vector<std::string> label_values(const Graph& graph) {
  std::vector<std::string> labels(graph.value_limit());
  NameIndex taken;
  const auto claim = [&](ValueId id, const std::string& name) {
    if (!name.empty() && taken[name]++ == 0 && labels[id].empty()) labels[id] = name;
  };
  for (const Port& port : graph.inputs()) claim(port.value, port.name);
  for (const Port& port : graph.outputs()) claim(port.value, port.name);
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id)) claim(id, graph.value(id).name);
  }
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    for (std::string marks = "#"; graph.has_value(id) && labels[id].empty(); marks += '#') {
      claim(id, format("{}{}", marks, id));
    }
  }
  return labels;
}

// Decides where each node runs, and then copies out one stage.
class Cutter {
 public:
  Cutter(const Graph& graph, int32_t stage_count)
      : graph_(graph),
        parts_(graph),
        last_stage_(stage_count - 1),
        stage_(graph.node_limit(), kNever),
        last_read_(graph.value_limit(), kNoId),
        copies_(graph.value_limit(), kNoId) {}

  void read_plan(std::span<const std::vector<std::string>> plan, std::span<const std::string> optimised_away) {
    NameIndex nodes;
    for (const std::string& name : optimised_away) nodes[name] = kNoId;
    for (const NodeId id : graph_.node_ids()) nodes[graph_.node(id).name] = id;
    for (ValueId id = 0; id < graph_.value_limit(); ++id) {
      if (graph_.has_value(id)) nodes[graph_.value(id).name] = nodes[parts_.labels[id]] = graph_.value(id).producer;
    }
    for (const Port& port : graph_.outputs()) nodes[port.name] = graph_.value(port.value).producer;
    // Optimisation may have made one node of two that the plan names, and the earlier stage then stands.
    for (int32_t stage = last_stage_; stage >= 0; --stage) {
      for (const std::string& name : plan[stage]) {
        const auto found = nodes.find(name);
        if (name.empty() || found == nodes.end()) {
          fail(kInvalidInput, "the plan does not fit the model, which has no node or value \"{}\"", name);
        }
        if (found->second != kNoId) stage_[found->second] = stage;
      }
    }
  }

  // Gives each node that is not repeated a stage, and leaves the others at kNever.
  void place() {
    std::vector<int32_t> first_read(graph_.value_limit(), kNever);
    std::vector<NodeId> first_reader(graph_.value_limit(), kNoId);
    for (const Port& port : graph_.outputs()) {
      const NodeId id = graph_.value(port.value).producer;
      if (id == kNoId || stage_[id] != kNever) continue;
      if (parts_.is_repeatable[id] == 0) {
        fail(kInvalidInput, "the plan does not fit the model: no stage has \"{}\", which is an output", port.name);
      }
      first_read[port.value] = last_read_[port.value] = last_stage_;
    }
    for (size_t i = parts_.order.size(); i-- > 0;) {
      const NodeId id = parts_.order[i];
      const Node& node = graph_.node(id);
      int32_t first = stage_[id];
      int32_t last = 0;
      NodeId reader = id;
      for (const ValueId output : node.outputs) {
        if (output == kNoId) continue;
        last = std::max(last, last_read_[output]);
        if (first_read[output] >= first) continue;
        first = first_read[output];
        reader = first_reader[output];
        if (stage_[id] == kNever) continue;
        fail(kInvalidInput, "the plan runs backwards: {} in stage {} needs \"{}\", which stage {} makes",
             describe_node(graph_, graph_.node(reader)), first, parts_.labels[output], stage_[id]);
      }
      if (stage_[id] != kNever || parts_.is_repeatable[id] == 0) last = stage_[id] = first;
      for (size_t slot = 0; slot < node.use_count(); ++slot) {
        const ValueId input = node.use(slot);
        if (input == kNoId) continue;
        last_read_[input] = std::max(last_read_[input], last);
        if (first >= first_read[input]) continue;
        first_read[input] = first;
        first_reader[input] = reader == kNoId ? id : reader;
      }
    }
  }

  Stage cut(int32_t index) {
    Stage stage;
    Graph& part = stage.graph;
    part.name = graph_.name;
    std::vector<Port> outputs;
    std::vector<uint8_t> is_given(graph_.value_limit());
    for (const Port& port : graph_.outputs()) {
      if (std::min(stage_of(port.value), last_stage_) != index) continue;
      outputs.push_back(port);
      outputs.back().value = copy(part, port.value);
      stage.results.push_back(port.name);
      is_given[port.value] = 1;
    }
    for (ValueId id = 0; id < graph_.value_limit(); ++id) {
      if (last_read_[id] > index && stage_of(id) == index && is_given[id] == 0) outputs.push_back(port_for(part, id));
    }
    if (outputs.empty()) fail(kInvalidInput, "stage {} of the plan computes nothing that the model needs", index);
    copy_nodes(part, index);

    std::vector<Port> inputs;
    for (const Port& port : graph_.inputs()) {
      // An input that nothing reads may be fed all the same.
      const bool is_unread = last_read_[port.value] == kNoId && !graph_.is_exposed(port.value);
      if (copies_[port.value] == kNoId && !(is_unread && index == 0)) continue;
      inputs.push_back(port);
      inputs.back().value = copy(part, port.value);
    }
    for (ValueId id = 0; id < graph_.value_limit(); ++id) {
      if (copies_[id] != kNoId && stage_of(id) < index) inputs.push_back(port_for(part, id));
    }
    part.set_inputs(std::move(inputs));
    part.set_outputs(std::move(outputs));
    return stage;
  }

 private:
  // kNever for what any stage can have: an input, a constant, or the result of a repeated node.
  int32_t stage_of(ValueId id) const {
    const NodeId producer = graph_.value(id).producer;
    return producer == kNoId ? kNever : stage_[producer];
  }

  ValueId copy(Graph& part, ValueId id) {
    if (id == kNoId) return kNoId;
    if (copies_[id] == kNoId) {
      copies_[id] = part.add_value(parts_.labels[id]);
      if (graph_.value(id).constant) part.set_constant(copies_[id], graph_.value(id).constant);
    }
    return copies_[id];
  }

  void copy_nodes(Graph& part, int32_t index) {
    std::vector<NodeId> chosen;
    for (size_t i = parts_.order.size(); i-- > 0;) {
      const NodeId id = parts_.order[i];
      const Node& node = graph_.node(id);
      bool is_wanted = false;
      for (const ValueId output : node.outputs) is_wanted |= output != kNoId && copies_[output] != kNoId;
      if (!is_wanted || stage_[id] < index) continue;
      chosen.push_back(id);
      for (size_t slot = 0; slot < node.use_count(); ++slot) copy(part, node.use(slot));
    }
    // In the exporter's order, which tends to free memory early.
    std::sort(chosen.begin(), chosen.end());
    for (const NodeId id : chosen) {
      Node node = graph_.node(id);
      for (size_t slot = 0; slot < node.use_count(); ++slot) node.use(slot) = copy(part, node.use(slot));
      for (ValueId& output : node.outputs) output = copy(part, output);
      part.add_node(std::move(node));
    }
  }

  // Inference knows sizes by nameless symbols. Those that come from an input get the name that it declares.
  Port port_for(Graph& part, ValueId id) {
    Port port = {.value = copy(part, id), .name = parts_.labels[id], .declared = graph_.value(id).type};
    for (Dim& dim : port.declared.shape) {
      if (is_known(dim)) continue;
      const Dim symbol = std::exchange(dim, kUnknownDim);
      for (const Port& input : graph_.inputs()) {
        const Shape& proven = graph_.value(input.value).type.shape;
        const Dim* found = std::find(proven.begin(), proven.end(), symbol);
        if (is_symbol(symbol) && found != proven.end()) dim = input.declared.shape.dim(found - proven.begin());
      }
    }
    return port;
  }

  const Graph& graph_;
  GraphParts parts_;
  int32_t last_stage_;
  std::vector<int32_t> stage_;      // Of each node.
  std::vector<int32_t> last_read_;  // The last stage that reads each value.
  std::vector<ValueId> copies_;
};

}  // namespace

GraphParts::GraphParts(const Graph& graph)
    : is_fixed(graph.node_limit()), is_repeatable(graph.node_limit()), labels(label_values(graph)) {
  std::vector<NodeId> roots;
  for (const Port& port : graph.outputs()) {
    if (graph.value(port.value).producer != kNoId) roots.push_back(graph.value(port.value).producer);
  }
  order = producers_first(graph, roots, [](ValueId) { return true; });
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    bool fixed = !is_random(node);
    for (size_t slot = 0; slot < node.use_count(); ++slot) {
      if (node.use(slot) == kNoId) continue;
      const GraphValue& value = graph.value(node.use(slot));
      fixed &= value.producer == kNoId ? value.constant != nullptr : is_fixed[value.producer] != 0;
    }
    is_fixed[id] = fixed ? 1 : 0;
    const bool changes_form = has_trait(node, kView) || has_trait(node, kChangesForm);
    is_repeatable[id] = fixed || changes_form ? 1 : 0;
  }
}

Stage cut_stage(const Graph& graph, std::span<const std::vector<std::string>> plan, size_t index,
                std::span<const std::string> optimised_away) {
  if (index >= plan.size()) fail(kInvalidInput, "the plan has no stage {}", index);
  Cutter cutter(graph, static_cast<int32_t>(plan.size()));
  cutter.read_plan(plan, optimised_away);
  cutter.place();
  return cutter.cut(static_cast<int32_t>(index));
}

}  // namespace weft
