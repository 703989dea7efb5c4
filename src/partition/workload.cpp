#include "partition/workload.h"

#include "partition/analysis.h"

namespace weft::partition {

Workload::Workload(const CostGraph& graph, const CostModel& model) : model(model) {
  constexpr uint32_t kLeftOut = UINT32_MAX;
  const Adjacency all(graph);
  NodeList index(all.size(), kLeftOut);
  std::vector<Edge> edges;
  for (const uint32_t original : topological_order(graph, all)) {
    if (is_data_input(graph, all, original) || is_unused_item(graph, all, original)) continue;
    index[original] = static_cast<uint32_t>(nodes.size());
    for (const uint32_t producer : all.producers[original]) {
      if (index[producer] != kLeftOut) edges.push_back({index[producer], index[original]});
    }
    const CostNode& node = graph.nodes[original];
    const double backward_ms = model.training ? node.backward_ms + (model.recompute ? node.forward_ms : 0) : 0;
    const double bytes = node.activation_bytes();
    nodes.push_back(
        {original, node.forward_ms, backward_ms, bytes, {node.forward_ms + backward_ms, node.parameter_bytes, bytes}});
    total_ms += nodes.back().load.ms;
  }
  links = Adjacency(nodes.size(), edges);
  if (model.training) return;

  // Inference frees an activation after its last reader.
  double held = 0;
  for (uint32_t node = 0; node < size(); ++node) {
    nodes[node].load.live_bytes += held;
    if (!links.consumers[node].empty()) held += nodes[node].activation_bytes;
    for (const uint32_t producer : links.producers[node]) {
      if (links.consumers[producer].back() == node) held = std::max(0.0, held - nodes[producer].activation_bytes);
    }
  }
}

}  // namespace weft::partition
