#include "exec/plan.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/traits.h"

namespace weft {
namespace {

std::vector<uint8_t> mark(const Graph& graph, std::span<const ValueId> values) {
  std::vector<uint8_t> marked(graph.value_limit());
  for (const ValueId id : values) {
    if (id != kNoId) marked[id] = 1;
  }
  return marked;
}

// The nodes that `outputs` need, as close to the order in which they were added as their inputs allow: an exporter's
// order is that of the original program, which tends to free memory early.
std::vector<NodeId> needed_nodes(const Graph& graph, const std::vector<uint8_t>& given,
                                 std::span<const ValueId> outputs) {
  const auto computed = [&](ValueId id) { return given[id] == 0; };
  std::vector<NodeId> roots;
  for (const ValueId id : outputs) {
    if (computed(id) && graph.value(id).producer != kNoId) roots.push_back(graph.value(id).producer);
  }
  std::vector<NodeId> needed = producers_first(graph, roots, computed);
  std::sort(needed.begin(), needed.end());
  return producers_first(graph, needed, computed);
}

void for_each_use(const Node& node, FunctionRef<void(ValueId)> visit) {
  for (const ValueId id : node.inputs) visit(id);
  for (const ValueId id : node.captures) visit(id);
}

// Hands out a frame's slots, and takes each back at its value's last use.
class Planner {
 public:
  Planner(const Graph& graph, Plan& plan)
      : graph_(graph), plan_(plan), uses_left_(graph.value_limit()), slots_(graph.value_limit(), kNoId) {}

  void count_use(ValueId id) {
    if (id != kNoId) ++uses_left_[id];
  }

  int32_t define(ValueId id) {
    if (id == kNoId || uses_left_[id] == 0 || slots_[id] != kNoId) return kNoId;
    if (free_.empty()) free_.push_back(static_cast<int32_t>(plan_.slot_count++));
    slots_[id] = free_.back();
    free_.pop_back();
    return slots_[id];
  }

  Plan::Use use(ValueId id) {
    if (id == kNoId) return {};
    const bool last = --uses_left_[id] == 0;
    if (slots_[id] == kNoId) {
      if (!graph_.value(id).constant && last) plan_.missing.push_back(id);
      return {.constant = graph_.value(id).constant.get()};
    }
    if (last) free_.push_back(slots_[id]);
    return {.slot = slots_[id], .last = last};
  }

 private:
  const Graph& graph_;
  Plan& plan_;
  std::vector<int32_t> uses_left_;
  std::vector<int32_t> slots_;
  std::vector<int32_t> free_;
};

}  // namespace

bool Plan::computes(const Step& step, size_t count) const {
  return std::ranges::any_of(std::span(results).subspan(step.first_result, count),
                             [](int32_t slot) { return slot != kNoId; });
}

Plan make_plan(const Graph& graph, std::span<const ValueId> inputs, std::span<const ValueId> outputs) {
  const std::vector<NodeId> order = needed_nodes(graph, mark(graph, inputs), outputs);
  Plan plan;
  Planner planner(graph, plan);
  for (const NodeId id : order) for_each_use(graph.node(id), [&](ValueId value) { planner.count_use(value); });
  for (const ValueId id : outputs) planner.count_use(id);

  // Given values are defined first, so a node that runs for another of its outputs does not overwrite one.
  for (const ValueId id : inputs) plan.input_slots.push_back(planner.define(id));
  for (const NodeId id : order) {
    plan.steps.push_back({id, static_cast<uint32_t>(plan.uses.size()), static_cast<uint32_t>(plan.results.size())});
    for_each_use(graph.node(id), [&](ValueId value) { plan.uses.push_back(planner.use(value)); });
    for (const ValueId value : graph.node(id).outputs) plan.results.push_back(planner.define(value));
  }
  for (const ValueId id : outputs) plan.outputs.push_back(planner.use(id));
  return plan;
}

std::vector<ValueId> reachable_frontier(const Graph& graph, std::span<const ValueId> inputs,
                                        std::span<const ValueId> outputs) {
  std::vector<uint8_t> reached = mark(graph, inputs);
  std::vector<uint8_t> wanted = mark(graph, outputs);
  for (const NodeId id : needed_nodes(graph, reached, outputs)) {
    const Node& node = graph.node(id);
    bool runs = !is_random(node);
    for_each_use(node,
                 [&](ValueId value) { runs &= value == kNoId || reached[value] != 0 || graph.value(value).constant; });
    if (!runs) {
      for_each_use(node, [&](ValueId value) {
        if (value != kNoId) wanted[value] = 1;
      });
      continue;
    }
    for (const ValueId value : node.outputs) {
      if (value != kNoId) reached[value] = 1;
    }
  }
  std::vector<ValueId> frontier;
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (reached[id] != 0 && wanted[id] != 0) frontier.push_back(id);
  }
  return frontier;
}

}  // namespace weft
