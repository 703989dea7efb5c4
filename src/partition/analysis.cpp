#include "partition/analysis.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/error.h"

namespace weft::partition {
namespace {

// Each node that an order left out has a producer that was left out too, so going upstream must come round.
[[noreturn]] void fail_with_cycle(const CostGraph& graph, const Adjacency& links, const NodeList& order) {
  std::vector<bool> ordered(links.size());
  std::vector<bool> visited(links.size());
  for (const uint32_t node : order) ordered[node] = true;
  NodeList path;
  auto node = static_cast<uint32_t>(std::find(ordered.begin(), ordered.end(), false) - ordered.begin());
  while (!visited[node]) {
    visited[node] = true;
    path.push_back(node);
    const NodeList& producers = links.producers[node];
    node = *std::find_if(producers.begin(), producers.end(), [&](uint32_t producer) { return !ordered[producer]; });
  }
  constexpr size_t kMostShown = 32;
  const std::string& id = graph.nodes[node].id;
  std::string cycle = id;
  for (size_t shown = 0; path.back() != node; path.pop_back(), ++shown) {
    if (shown <= kMostShown) cycle += " -> " + (shown < kMostShown ? graph.nodes[path.back()].id : "...");
  }
  Error error(ErrorCode::kInvalidInput, format("the graph has a cycle: {} -> {}", cycle, id));
  error.node = id;
  throw error;
}

std::vector<uint32_t> longest_paths(const std::vector<NodeList>& earlier, const NodeList& order) {
  std::vector<uint32_t> lengths(order.size());
  for (const uint32_t node : order) {
    for (const uint32_t other : earlier[node]) lengths[node] = std::max(lengths[node], lengths[other] + 1);
  }
  return lengths;
}

void check_total(const char* name, double before, double after) {
  if (std::abs(before - after) > 1e-4 * std::max(before, after))
    fail(ErrorCode::kInvalidInput, "the total of {} changed from {} to {}", name, before, after);
}

}  // namespace

NodeList order_by(const Adjacency& links, std::span<const double> keys) {
  const auto later = [&](uint32_t a, uint32_t b) {
    return keys.empty() || keys[a] == keys[b] ? a > b : keys[a] > keys[b];
  };
  NodeList order;
  NodeList ready;
  const auto add_ready = [&](uint32_t node) {
    ready.push_back(node);
    std::push_heap(ready.begin(), ready.end(), later);
  };
  std::vector<size_t> waiting(links.size());
  for (uint32_t node = 0; node < links.size(); ++node) {
    waiting[node] = links.producers[node].size();
    if (waiting[node] == 0) add_ready(node);
  }
  while (!ready.empty()) {
    std::pop_heap(ready.begin(), ready.end(), later);
    order.push_back(ready.back());
    ready.pop_back();
    for (const uint32_t consumer : links.consumers[order.back()]) {
      if (--waiting[consumer] == 0) add_ready(consumer);
    }
  }
  return order;
}

NodeList topological_order(const CostGraph& graph, const Adjacency& links) {
  NodeList order = order_by(links);
  if (order.size() < links.size()) fail_with_cycle(graph, links, order);
  return order;
}

std::vector<uint32_t> depths(const Adjacency& links, const NodeList& order) {
  return longest_paths(links.producers, order);
}

std::vector<uint32_t> heights(const Adjacency& links, const NodeList& order) {
  return longest_paths(links.consumers, NodeList(order.rbegin(), order.rend()));
}

std::vector<bool> reachable(const std::vector<NodeList>& neighbours, NodeList starts) {
  std::vector<bool> reached(neighbours.size());
  for (const uint32_t node : starts) reached[node] = true;
  while (!starts.empty()) {
    const uint32_t node = starts.back();
    starts.pop_back();
    for (const uint32_t other : neighbours[node]) {
      if (!reached[other]) starts.push_back(other);
      reached[other] = true;
    }
  }
  return reached;
}

bool is_series_parallel(const Adjacency& links) {
  const uint32_t source = links.size();
  const uint32_t sink = source + 1;
  // Sets merge parallel edges as they appear.
  std::vector<std::unordered_set<uint32_t>> in(sink + 1);
  std::vector<std::unordered_set<uint32_t>> out(sink + 1);
  const auto connect = [&](uint32_t from, uint32_t to) {
    out[from].insert(to);
    in[to].insert(from);
  };
  NodeList pending;
  for (uint32_t node = 0; node < source; ++node) {
    for (const uint32_t consumer : links.consumers[node]) connect(node, consumer);
    if (links.producers[node].empty()) connect(source, node);
    if (links.consumers[node].empty()) connect(node, sink);
    pending.push_back(node);
  }
  uint32_t left = source;
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (in[node].size() != 1 || out[node].size() != 1) continue;
    const uint32_t from = *in[node].begin();
    const uint32_t to = *out[node].begin();
    in[node].clear();
    out[from].erase(node);
    in[to].erase(node);
    connect(from, to);
    pending.push_back(from);
    pending.push_back(to);
    --left;
  }
  return left == 0;
}

Totals totals(const CostGraph& graph) {
  const Adjacency links(graph);
  Totals sum;
  for (uint32_t index = 0; index < links.size(); ++index) {
    if (is_data_input(graph, links, index)) continue;
    const CostNode& node = graph.nodes[index];
    sum.forward_ms += node.forward_ms;
    sum.backward_ms += node.backward_ms;
    sum.activation_bytes += node.activation_bytes();
    sum.parameter_bytes += node.parameter_bytes;
  }
  return sum;
}

void check_totals(const CostGraph& before, const CostGraph& after) {
  const Totals a = totals(before);
  const Totals b = totals(after);
  check_total("forwardMs", a.forward_ms, b.forward_ms);
  check_total("backwardMs", a.backward_ms, b.backward_ms);
  check_total("parameterBytes", a.parameter_bytes, b.parameter_bytes);
}

}  // namespace weft::partition
