#include "formats/onnx/shared_weights.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace weft::onnx {
namespace {

class Hoister {
 public:
  explicit Hoister(GraphSpec& root) : root_(root) {
    for (const ConstantSpec& constant : root.constants) shared_.insert(constant.name);
    // A fallback is no constant, since it may be fed.
    for (const PortSpec& input : root.inputs) shared_.erase(input.name);
  }

  void run() {
    for (NodeSpec& node : root_.nodes) {
      for (GraphSpec& subgraph : node.subgraphs) visit(subgraph);
    }
    root_.nodes.insert(root_.nodes.begin(), hoisted_.begin(), hoisted_.end());
  }

 private:
  void visit(GraphSpec& graph) {
    std::unordered_set<std::string> scales;
    for (const NodeSpec& node : graph.nodes) {
      if (node.op == "DequantizeLinear" && node.inputs.size() > 1) scales.insert(node.inputs[1]);
    }
    std::vector<NodeSpec> staying;
    for (NodeSpec& node : graph.nodes) {
      for (std::string& input : node.inputs) rename(input);
      for (GraphSpec& subgraph : node.subgraphs) visit(subgraph);
      const bool widens_scales = node.op == "Cast" && node.outputs.size() == 1 && scales.contains(node.outputs[0]);
      if ((widens_scales || node.op == "DequantizeLinear") && can_leave(graph, node)) {
        if (widens_scales) shared_.insert(node.outputs[0]);
        hoist(graph, std::move(node));
      } else {
        staying.push_back(std::move(node));
      }
    }
    graph.nodes = std::move(staying);
    for (PortSpec& output : graph.outputs) rename(output.value);
  }

  bool can_leave(const GraphSpec& graph, const NodeSpec& node) const {
    if (node.inputs.empty() || node.outputs.size() != 1) return false;
    const auto is_constant = [&](const std::string& name) {
      return name.empty() || shared_.contains(name) ||
             (std::ranges::contains(graph.constants, name, &ConstantSpec::name) &&
              !std::ranges::contains(graph.inputs, name, &PortSpec::name));
    };
    return shared_.contains(node.inputs[0]) && std::ranges::all_of(node.inputs, is_constant) &&
           !node.outputs[0].empty() && !std::ranges::contains(graph.outputs, node.outputs[0], &PortSpec::name);
  }

  void hoist(GraphSpec& graph, NodeSpec node) {
    for (const std::string& input : node.inputs) {
      const auto own = std::ranges::find(graph.constants, input, &ConstantSpec::name);
      if (own == graph.constants.end()) continue;
      shared_.insert(input);
      root_.constants.push_back(std::move(*own));
      graph.constants.erase(own);
    }
    const auto [found, is_first] = by_weight_.try_emplace(node.inputs[0], static_cast<int32_t>(hoisted_.size()));
    const NodeSpec* earlier = is_first ? nullptr : &hoisted_[found->second];
    if (earlier != nullptr && earlier->inputs == node.inputs && earlier->attributes == node.attributes) {
      renamed_[node.outputs[0]] = earlier->outputs[0];
    } else {
      hoisted_.push_back(std::move(node));
    }
  }

  void rename(std::string& name) const {
    if (const auto found = renamed_.find(name); found != renamed_.end()) name = found->second;
  }

  GraphSpec& root_;
  std::unordered_set<std::string> shared_;
  std::vector<NodeSpec> hoisted_;
  NameIndex by_weight_;  // The first hoisted node that reads it.
  std::unordered_map<std::string, std::string> renamed_;
};

}  // namespace

void hoist_shared_dequantization(GraphSpec& graph) { Hoister(graph).run(); }

}  // namespace weft::onnx
