#include "train/recompute.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/traits.h"
#include "passes/rewrite/rewrite.h"
#include "train/activity.h"

namespace weft::train {
namespace {

// A run follows the order of ids.
void renumber(Graph& graph, std::span<const NodeId> order) {
  for (const NodeId id : order) graph.add_node(graph.remove_node(id));
}

class Recomputer {
 public:
  Recomputer(Graph& graph, NodeId first_backward, std::span<const int32_t> marks, std::span<const ValueId> seeds)
      : graph_(graph), end_(graph.node_limit()), seeds_(seeds), values_(graph.value_limit()) {
    for (const ValueId seed : seeds) values_[seed].is_gradient = true;
    for (const NodeId id : graph.node_ids()) {
      if (id >= first_backward) break;
      order_.push_back(id);
      const Node& node = graph.node(id);
      // What another block or unmarked code reads is an output of its own block, and is kept.
      for (size_t i = 0; i < operand_count(node) && marks[id] >= 0; ++i) {
        if (is_inner(node.use(i)) && marks[graph.value(node.use(i)).producer] != marks[id]) {
          values_[node.use(i)].is_inner = false;
        }
      }
      for (const ValueId output : node.outputs) {
        if (output != kNoId) values_[output].is_inner = marks[id] > 0 && !graph.is_exposed(output);
      }
    }
  }

  size_t forward_count() const { return order_.size(); }

  const std::vector<NodeId>& rewrite_from(NodeId first) {
    for (NodeId id = first; id < end_; ++id) {
      if (graph_.has_node(id)) visit(id);
    }
    return order_;
  }

 private:
  struct Facts {
    bool is_inner = false;
    bool is_gradient = false;  // It follows from a seed, and the order so far computes it.
    ValueId copy = kNoId;
    ValueId barrier = kNoId;  // The latest that passes it on.
  };

  const Facts& facts(ValueId id) const {
    static constexpr Facts kNone;
    return static_cast<size_t>(id) < values_.size() ? values_[id] : kNone;
  }
  bool is_inner(ValueId id) const { return facts(id).is_inner; }
  bool lacks_copy(ValueId id) const { return is_inner(id) && facts(id).copy == kNoId; }

  void visit(NodeId id) {
    Node node = graph_.node(id);
    bool is_gradient = false;
    for (size_t i = 0; i < operand_count(node); ++i) {
      const ValueId value = node.use(i);
      is_gradient |= facts(value).is_gradient;
      if (lacks_copy(value)) copy_up_to(graph_.value(value).producer, awaited_gradient(id));
      if (is_inner(value)) node.use(i) = facts(value).copy;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoId) values_[output].is_gradient = is_gradient;
    }
    graph_.replace_node(id, std::move(node));
    order_.push_back(id);
  }

  // A rule may work on forward values before it touches its gradient, so this looks ahead.
  ValueId awaited_gradient(NodeId from) const {
    for (NodeId id = from; id < end_; ++id) {
      for (size_t i = 0; graph_.has_node(id) && i < operand_count(graph_.node(id)); ++i) {
        if (facts(graph_.node(id).use(i)).is_gradient) return graph_.node(id).use(i);
      }
    }
    return seeds_[0];
  }

  void copy_up_to(NodeId last, ValueId gradient) {
    std::vector<NodeId> originals = producers_first(graph_, {&last, 1}, [&](ValueId id) { return lacks_copy(id); });
    std::sort(originals.begin(), originals.end());
    for (const NodeId id : originals) {
      Node node = graph_.node(id);
      node.name += "/recomputed";
      // The original has waited for these already.
      node.after.clear();
      bool is_held_back = false;
      for (size_t i = 0; i < operand_count(node); ++i) {
        if (!is_inner(node.use(i))) continue;
        node.use(i) = facts(node.use(i)).copy;
        is_held_back = true;
      }
      // One barrier also makes a copy differ from its original, so that no pass merges the two.
      for (size_t i = 0; i < operand_count(node) && !is_held_back; ++i) {
        if (node.use(i) == kNoId || graph_.value(node.use(i)).constant) continue;
        node.use(i) = barrier(node.use(i), gradient);
        is_held_back = true;
      }
      for (ValueId& output : node.outputs) {
        if (output != kNoId) output = values_[output].copy = graph_.add_value({}, type_of(graph_, output));
      }
      order_.push_back(graph_.add_node(std::move(node)));
    }
  }

  ValueId barrier(ValueId value, ValueId gradient) {
    ValueId& held = values_[value].barrier;
    if (held != kNoId && graph_.producer(held)->after[0] == gradient) return held;
    held = graph_.add_value({}, type_of(graph_, value));
    order_.push_back(graph_.add_node(
        {.op = "Identity", .name = "barrier", .inputs = {value}, .outputs = {held}, .after = {gradient}}));
    return held;
  }

  Graph& graph_;
  NodeId end_;
  std::span<const ValueId> seeds_;
  std::vector<Facts> values_;
  std::vector<NodeId> order_;
};

}  // namespace

NodeId separate_passes(Graph& graph, std::span<const ValueId> results) {
  std::vector<NodeId> roots;
  for (const ValueId id : results) {
    if (graph.value(id).producer != kNoId) roots.push_back(graph.value(id).producer);
  }
  std::vector<uint8_t> is_forward(graph.node_limit());
  for (const NodeId id : producers_first(graph, roots, [](ValueId) { return true; })) is_forward[id] = 1;

  std::vector<NodeId> forward, backward;
  std::vector<uint8_t> is_hoisted(graph.node_limit());
  for (const NodeId id : topological_order(graph)) {
    if (is_hoisted[id] != 0) continue;
    (is_forward[id] != 0 ? forward : backward).push_back(id);
    for (const ValueId output : graph.node(id).outputs) {
      if (output == kNoId || is_forward[id] == 0) continue;
      for (const NodeId reader : graph.value(output).consumers) {
        if (is_forward[reader] != 0 || !has_trait(graph.node(reader), kReadsOnlyShape)) continue;
        is_hoisted[reader] = 1;
        forward.push_back(reader);
      }
    }
  }
  renumber(graph, forward);
  const NodeId first_backward = graph.node_limit();
  renumber(graph, backward);
  return first_backward;
}

std::vector<int32_t> marks_of(const Graph& graph) {
  std::vector<int32_t> marks(graph.node_limit());
  for (const NodeId id : graph.node_ids()) {
    const Node& node = graph.node(id);
    marks[id] = is_random(node) || has_trait(node, kReadsOnlyShape) ? -1 : node.block;
  }
  return marks;
}

NodeId recompute(Graph& graph, NodeId first_backward, std::span<const int32_t> marks, std::span<const ValueId> seeds) {
  Recomputer recomputer(graph, first_backward, marks, seeds);
  const auto start = static_cast<NodeId>(recomputer.forward_count());
  const std::vector<NodeId>& order = recomputer.rewrite_from(first_backward);
  const NodeId first = graph.node_limit();
  for (const NodeId id : order) {
    Node node = graph.remove_node(id);
    node.block = 0;
    graph.add_node(std::move(node));
  }
  return first + start;
}

}  // namespace weft::train
