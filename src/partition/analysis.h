#pragma once

#include <span>
#include <vector>

#include "partition/cost_graph.h"

namespace weft::partition {

// Producers before consumers, taking the ready node with the least key, and then index. With no keys, the least index.
// Leaves out the nodes on and after a cycle.
NodeList order_by(const Adjacency& links, std::span<const double> keys = {});

// The same without keys. An Error names a cycle.
NodeList topological_order(const CostGraph& graph, const Adjacency& links);

// The most edges on a path to each node from a source, or from it to a sink. `order` is topological.
std::vector<uint32_t> depths(const Adjacency& links, const NodeList& order);
std::vector<uint32_t> heights(const Adjacency& links, const NodeList& order);

// Marks `starts` and all that `neighbours`, the producers or the consumers, lead to from them.
std::vector<bool> reachable(const std::vector<NodeList>& neighbours, NodeList starts);

// Whether series and parallel reductions leave one edge, once a node feeds all sources and another reads all sinks.
bool is_series_parallel(const Adjacency& links);

struct Totals {
  double forward_ms = 0;
  double backward_ms = 0;
  double activation_bytes = 0;
  double parameter_bytes = 0;
};

// Without data inputs.
Totals totals(const CostGraph& graph);

// Throws unless the times and the parameters agree to one part in 10,000.
void check_totals(const CostGraph& before, const CostGraph& after);

}  // namespace weft::partition
