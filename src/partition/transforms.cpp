#include "partition/transforms.h"

#include <algorithm>
#include <numeric>

#include "partition/analysis.h"

namespace weft::partition {

CostGraph flatten(const CostGraph& graph) {
  const Adjacency links(graph);
  NodeList order = topological_order(graph, links);
  const auto is_input = [&](uint32_t node) { return is_data_input(graph, links, node); };
  std::stable_partition(order.begin(), order.end(), is_input);
  CostGraph chain;
  for (uint32_t at = 0; at < order.size(); ++at) {
    const CostNode& node = graph.nodes[order[at]];
    const bool is_later_input = at > 0 && is_input(order[at]);
    chain.nodes.push_back(
        is_later_input
            ? CostNode{.id = node.id, .description = node.description, .output_bytes = {0}, .stage = node.stage}
            : node);
    if (at > 0) chain.edges.push_back({at - 1, at});
  }
  return chain;
}

CostGraph compress_branches(const CostGraph& graph) {
  const Adjacency links(graph);
  const auto is_link = [&](uint32_t node) {
    return links.producers[node].size() == 1 && links.consumers[node].size() == 1;
  };
  std::vector<CostNode> nodes = graph.nodes;
  NodeList merged_into(links.size());
  std::iota(merged_into.begin(), merged_into.end(), 0);
  for (const uint32_t first : topological_order(graph, links)) {
    if (!is_link(first) || links.consumers[links.producers[first][0]].size() < 2) continue;
    NodeList branch;
    uint32_t end = first;
    for (; is_link(end); end = links.consumers[end][0]) branch.push_back(end);
    if (links.producers[end].size() < 2) continue;
    const uint32_t last = branch.back();
    branch.pop_back();
    CostNode& merged = nodes[last];
    std::string description;
    for (const uint32_t member : branch) {
      const CostNode& node = nodes[member];
      merged_into[member] = last;
      description += node.description + " + ";
      merged.forward_ms += node.forward_ms;
      merged.backward_ms += node.backward_ms;
      merged.parameter_bytes += node.parameter_bytes;
      if (merged.stage != node.stage) merged.stage.reset();
    }
    merged.description.insert(0, description);
  }

  CostGraph result;
  NodeList index(links.size());
  for (uint32_t node = 0; node < links.size(); ++node) {
    if (merged_into[node] != node) continue;
    index[node] = static_cast<uint32_t>(result.nodes.size());
    result.nodes.push_back(std::move(nodes[node]));
  }
  for (const Edge& edge : graph.edges) {
    if (merged_into[edge.from] == edge.from) result.edges.push_back({index[edge.from], index[merged_into[edge.to]]});
  }
  return result;
}

}  // namespace weft::partition
