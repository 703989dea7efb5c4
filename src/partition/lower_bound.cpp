// A cut that has a node has all its ancestors, and one that lacks it lacks all its descendants. Where that leaves a
// gap, no cut's cumulative time lies in it. The bound is the best plan that may cut at any time outside the gaps.
#include "partition/lower_bound.h"

#include <algorithm>

#include "partition/analysis.h"

namespace weft::partition {
namespace {

struct Gap {
  double from;
  double to;
};

double reachable_ms(const Workload& work, const std::vector<NodeList>& neighbours, uint32_t start) {
  const std::vector<bool> reached = reachable(neighbours, {start});
  double ms = 0;
  for (uint32_t node = 0; node < work.size(); ++node) ms += reached[node] ? work.nodes[node].load.ms : 0;
  return ms;
}

// Ascending and apart. Only the slowest nodes are tried, since each takes a walk over the graph.
std::vector<Gap> find_gaps(const Workload& work) {
  std::vector<double> keys;
  for (const Workload::Node& node : work.nodes) keys.push_back(-node.load.ms);
  NodeList slowest = order_by(Adjacency(work.size(), {}), keys);
  slowest.resize(std::min(work.size(), 1 + 4'000'000 / work.size()));
  const double rounding = 1e-12 * work.total_ms;
  std::vector<Gap> gaps;
  for (const uint32_t node : slowest) {
    const Gap gap{work.total_ms - reachable_ms(work, work.links.consumers, node) + rounding,
                  reachable_ms(work, work.links.producers, node) - rounding};
    if (gap.from < gap.to) gaps.push_back(gap);
  }
  std::sort(gaps.begin(), gaps.end(), [](const Gap& a, const Gap& b) { return a.from < b.from; });
  std::vector<Gap> merged;
  for (const Gap& gap : gaps) {
    if (merged.empty() || merged.back().to <= gap.from) merged.push_back(gap);
    merged.back().to = std::max(merged.back().to, gap.to);
  }
  return merged;
}

// The most time that the stages can cover if none is slower than `ms`.
double furthest(const std::vector<Gap>& gaps, uint32_t stages, double ms) {
  double reached = 0;
  for (uint32_t stage = 0; stage < stages; ++stage) {
    reached += ms;
    const auto gap = std::partition_point(gaps.begin(), gaps.end(), [&](const Gap& g) { return g.to <= reached; });
    if (gap != gaps.end()) reached = std::min(reached, gap->from);
  }
  return reached;
}

}  // namespace

double lower_bound_ms(const Workload& work, const Resources& resources) {
  // Replicas can share out any node.
  if (resources.replicate) return work.total_ms / resources.workers;
  const uint32_t stages = resources.stages == 0 ? resources.workers : resources.stages;
  double lower = work.total_ms / stages;
  for (const Workload::Node& node : work.nodes) lower = std::max(lower, node.load.ms);
  const std::vector<Gap> gaps = find_gaps(work);
  double upper = work.total_ms;
  for (int halving = 0; halving < 60; ++halving) {
    const double middle = (lower + upper) / 2;
    (furthest(gaps, stages, middle) < work.total_ms ? lower : upper) = middle;
  }
  return lower;
}

}  // namespace weft::partition
