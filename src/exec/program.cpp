#include "exec/program.h"

#include <algorithm>

#include "ops/invoke.h"

namespace weft {
namespace {

constexpr size_t kMostCachedPlans = 16;

}  // namespace

Program::Program(const Graph& graph, Device* device) : graph_(graph), device_(device) {
  WeightPacker packer(graph);
  prepare(packer);
}

Program::Program(const Graph& graph, Device* device, WeightPacker& packer) : graph_(graph), device_(device) {
  prepare(packer);
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  for (const Port& port : graph.inputs()) inputs.push_back(port.value);
  for (const ValueId id : graph.captures()) inputs.push_back(id);
  for (const Port& port : graph.outputs()) outputs.push_back(port.value);
  whole_plan_ = make_plan(graph, inputs, outputs);
  if (!whole_plan_.missing.empty()) {
    fail(ErrorCode::kInvalidModel, "nothing defines \"{}\"", graph.value(whole_plan_.missing[0]).name);
  }
}

void Program::prepare(WeightPacker& packer) {
  operations_.resize(graph_.node_limit());
  const std::vector<const char*> cpu_reasons = device_ != nullptr ? device_->place(graph_) : std::vector<const char*>();
  for (const NodeId id : graph_.node_ids()) {
    const Node& node = graph_.node(id);
    Operation& operation = operations_[id];
    try {
      operation.op = &require_op(node.op);
      check_signature(*operation.op, node.attributes, node.inputs.size(), node.outputs.size());
      if (device_ != nullptr) operation.cpu_reason = cpu_reasons[id];
      operation.is_on_device = device_ != nullptr && operation.cpu_reason == nullptr;
      if (operation.is_on_device) {
        operation.weights = device_->prepare(graph_, node, *operation.op);
        packer.adopt(graph_, node, operation.weights);
      } else {
        operation.weights = packer.pack(graph_, node, *operation.op);
      }
      for (const Attribute& attribute : node.attributes) {
        if (attribute.kind() != AttributeKind::kGraph) continue;
        operation.subprograms.push_back(std::unique_ptr<Program>(new Program(attribute.as_graph(), device_, packer)));
      }
    } catch (Error& error) {
      blame_node(error, graph_, node);
      throw;
    }
  }
}

std::vector<ValueId> Program::awaited_inputs(NodeId id) const {
  std::vector<ValueId> awaited;
  const Node& node = graph_.node(id);
  const Operation& operation = operations_[id];
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const NodeId producer = node.inputs[i] != kNoId ? graph_.value(node.inputs[i]).producer : kNoId;
    if (producer == kNoId || !operations_[producer].is_on_device) continue;
    if (device_->needs_in_engine(*operation.op, operation.is_on_device, i)) awaited.push_back(node.inputs[i]);
  }
  return awaited;
}

std::shared_ptr<const Plan> Program::plan(std::span<const ValueId> inputs, std::span<const ValueId> outputs) {
  for (const CachedPlan& cached : plans_) {
    if (std::equal(inputs.begin(), inputs.end(), cached.inputs.begin(), cached.inputs.end()) &&
        std::equal(outputs.begin(), outputs.end(), cached.outputs.begin(), cached.outputs.end())) {
      return cached.plan;
    }
  }
  if (plans_.size() == kMostCachedPlans) plans_.erase(plans_.begin());
  plans_.push_back({{inputs.begin(), inputs.end()},
                    {outputs.begin(), outputs.end()},
                    std::make_shared<Plan>(make_plan(graph_, inputs, outputs))});
  return plans_.back().plan;
}

}  // namespace weft
