#include "partition/cost_graph.h"

#include <algorithm>
#include <numeric>

namespace weft::partition {

double CostNode::activation_bytes() const { return std::accumulate(output_bytes.begin(), output_bytes.end(), 0.0); }

Adjacency::Adjacency(size_t nodes, std::span<const Edge> edges) : producers(nodes), consumers(nodes) {
  for (const Edge& edge : edges) consumers[edge.from].push_back(edge.to);
  for (uint32_t node = 0; node < nodes; ++node) {
    NodeList& list = consumers[node];
    std::sort(list.begin(), list.end());
    list.erase(std::unique(list.begin(), list.end()), list.end());
    for (const uint32_t consumer : list) producers[consumer].push_back(node);
  }
}

bool is_data_input(const CostGraph& graph, const Adjacency& links, uint32_t node) {
  return links.producers[node].empty() && graph.nodes[node].description.starts_with("Input");
}

bool is_unused_item(const CostGraph& graph, const Adjacency& links, uint32_t node) {
  return links.consumers[node].empty() && graph.nodes[node].description.starts_with("__getitem__");
}

}  // namespace weft::partition
