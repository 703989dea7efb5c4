#include <gtest/gtest.h>

#include <algorithm>

#include "graph/algorithms.h"
#include "support.h"

namespace weft::testing {
namespace {

// Compares the graph's own records with a scan of its nodes.
void expect_true_links(const Graph& graph) {
  std::vector<std::vector<NodeId>> consumers(graph.value_limit());
  std::vector<NodeId> producers(graph.value_limit(), kNoId);
  for (const NodeId id : graph.node_ids()) {
    for (const std::vector<ValueId>* list : {&graph.node(id).inputs, &graph.node(id).captures}) {
      for (const ValueId value : *list) {
        if (value != kNoId) consumers[value].push_back(id);
      }
    }
    for (const ValueId value : graph.node(id).outputs) {
      if (value != kNoId) producers[value] = id;
    }
  }
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    const bool is_output =
        std::any_of(graph.outputs().begin(), graph.outputs().end(), [&](const Port& port) { return port.value == id; });
    if (!graph.has_value(id)) {
      ASSERT_TRUE(consumers[id].empty() && producers[id] == kNoId && !is_output);
      continue;
    }
    std::vector<NodeId> recorded = graph.value(id).consumers;
    std::sort(recorded.begin(), recorded.end());
    ASSERT_EQ(recorded, consumers[id]);
    ASSERT_EQ(graph.value(id).producer, producers[id]);
    ASSERT_EQ(graph.is_exposed(id), is_output);
  }
}

// Some of these edits are refused, which must leave the graph as true as one that is made.
void edit_at_random(Graph& graph, Dice& dice) {
  const auto value = [&] {
    const auto id = static_cast<ValueId>(dice.between(0, graph.value_limit()));
    return graph.has_value(id) ? id : graph.add_value();
  };
  const auto values = [&](size_t most) {
    std::vector<ValueId> list(dice.below(most + 1));
    for (ValueId& id : list) id = dice.one_in(6) ? kNoId : value();
    return list;
  };
  const auto node = [&] { return Node{.op = "Any", .inputs = values(4), .outputs = values(2), .captures = values(2)}; };
  const std::vector<NodeId> nodes = graph.node_ids();
  switch (nodes.empty() ? 0 : dice.below(9)) {
    case 0: graph.emit("Any", values(3)); break;
    case 1: graph.add_node(node()); break;
    case 2: graph.remove_node(dice.pick(nodes)); break;
    case 3: graph.replace_node(dice.pick(nodes), node()); break;
    case 4: graph.set_input(dice.pick(nodes), dice.below(6), dice.one_in(4) ? kNoId : value()); break;
    case 5: graph.replace_uses(value(), value()); break;
    case 6: graph.remove_value(value()); break;
    case 7: graph.set_outputs({{value(), "a"}, {value(), "b"}}); break;
    default: graph = Graph(graph);
  }
}

TEST(Graph, KeepsProducersAndConsumersTrueThroughAnyEdits) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    Graph graph;
    for (int step = 0; step < 150; ++step) {
      EXPECT_EQ(failure_of([&] { edit_at_random(graph, dice); }).value_or(ErrorCode::kInvalidModel),
                ErrorCode::kInvalidModel);
      ASSERT_NO_FATAL_FAILURE(expect_true_links(graph)) << "seed " << seed << ", step " << step;
    }
  }
}

TEST(Graph, OrdersALongChainThatWasAddedBackwardsAndFindsACycle) {
  constexpr NodeId kLength = 20000;
  Graph graph;
  for (NodeId id = 0; id < kLength; ++id) {
    const ValueId output = graph.emit("Any", {});
    if (id > 0) graph.set_input(id - 1, 0, output);
  }
  const std::vector<NodeId> order = topological_order(graph);
  EXPECT_EQ(order.size(), size_t{kLength});
  EXPECT_TRUE(std::is_sorted(order.rbegin(), order.rend()));

  Node last = graph.node(kLength - 1);
  last.captures = {graph.node(5).output()};
  graph.replace_node(kLength - 1, last);
  EXPECT_EQ(failure_of([&] { validate(graph); }), ErrorCode::kInvalidModel);
}

TEST(Graph, RefusesAValueThatIsDefinedTwiceOrNever) {
  Graph graph;
  const ValueId y = graph.emit("Relu", {add_input(graph, "x")});
  EXPECT_EQ(failure_of([&] { validate(graph); }), std::nullopt);
  EXPECT_EQ(failure_of([&] { graph.add_value("x"); }), ErrorCode::kInvalidModel);
  EXPECT_EQ(failure_of([&] { graph.add_node({.op = "Relu", .outputs = {y}}); }), ErrorCode::kInvalidModel);
  graph.emit("Relu", {graph.add_value("nowhere")});
  EXPECT_EQ(failure_of([&] { validate(graph); }), ErrorCode::kInvalidModel);
}

TEST(Graph, CopiesASharedSubgraphBeforeAnEdit) {
  Graph original;
  original.emit("If", {}, Attributes().set(Attribute::of_graph("branch", std::make_shared<Graph>())));
  Graph copy = original;
  copy.edit_attributes(0).find("branch")->edit_graph().emit("Any", {});
  EXPECT_EQ(copy.node(0).attributes.find("branch")->as_graph().node_limit(), 1);
  EXPECT_EQ(original.node(0).attributes.find("branch")->as_graph().node_limit(), 0);
}

}  // namespace
}  // namespace weft::testing
