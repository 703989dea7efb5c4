#include "partition/partition.h"

#include <algorithm>

#include "core/error.h"
#include "partition/analysis.h"
#include "partition/solver.h"

namespace weft::partition {
namespace {

void check_possible(const CostGraph& graph, const Workload& work, const Resources& resources) {
  if (work.size() < std::max(resources.stages, 1U)) {
    fail(ErrorCode::kInvalidInput, "cannot make {} stages of {} nodes, not counting inputs and unused items",
         std::max(resources.stages, 1U), work.size());
  }
  for (const Workload::Node& node : work.nodes) {
    const double bytes = work.model.memory_bytes(node.load, 0, 1);
    if (bytes <= resources.memory_bytes) continue;
    const std::string& id = graph.nodes[node.original].id;
    Error error(ErrorCode::kLimit, format("no plan fits in a memory of {} bytes: node \"{}\" alone needs {}",
                                          resources.memory_bytes, id, bytes));
    error.node = id;
    throw error;
  }
}

Prediction predict(const std::vector<StageCost>& stages) {
  Prediction result{.bottleneck_ms = bottleneck_ms(stages)};
  for (const StageCost& stage : stages) {
    result.workers += stage.placement.replicas;
    result.latency_ms += stage.forward_ms + stage.backward_ms + stage.transfer_ms;
    result.memory_bytes = std::max(result.memory_bytes, stage.memory_bytes);
  }
  return result;
}

// With no pipeline to fill, each replica finishes a batch before it starts the next, and need not recompute.
Prediction predict_one_stage(const CostGraph& graph, CostModel model, uint32_t replicas) {
  model.schedule = Schedule::kOneForwardOneBackward;
  model.recompute = false;
  const Workload work(graph, model);
  return predict(stage_costs(work, {std::vector<uint32_t>(work.size()), {{0, replicas}}}));
}

// Data inputs go to the first stage, and an unused item to the last stage that feeds it.
std::vector<NodeList> nodes_by_stage(const CostGraph& graph, const Workload& work, const Assignment& assignment) {
  const Adjacency links(graph);
  std::vector<uint32_t> stage_of(links.size());
  for (uint32_t node = 0; node < work.size(); ++node) stage_of[work.nodes[node].original] = assignment.stage_of[node];
  std::vector<NodeList> stages(assignment.placements.size());
  for (const uint32_t node : order_by(links)) {
    for (const uint32_t producer : links.producers[node]) stage_of[node] = std::max(stage_of[node], stage_of[producer]);
    stages[stage_of[node]].push_back(node);
  }
  return stages;
}

// The search leaves the first workers idle. Moving by whole machines, or within the only one, changes no cost.
void close_up(std::vector<Placement>& placements, const CostModel& model) {
  uint32_t shift = placements.front().first_worker;
  if (!model.is_local(shift, placements.back().end())) shift -= shift % model.workers_per_machine;
  for (Placement& placement : placements) placement.first_worker -= shift;
}

}  // namespace

Plan plan_stages(const CostGraph& graph, const PartitionOptions& options) {
  const Workload work(graph, options.model);
  const Resources& resources = options.resources;
  check_possible(graph, work, resources);
  Optimum optimum = solve(work, resources, options.max_cuts, options.max_steps);
  const Prediction single_worker = predict_one_stage(graph, options.model, 1);
  if (!optimum.assignment && resources.memory_bytes == kUnlimited)
    fail(ErrorCode::kLimit, "found no plan in {} steps: raise maxSteps", options.max_steps);
  if (!optimum.assignment) {
    fail(ErrorCode::kLimit, "{} in a memory of {} bytes for each of {} workers: the whole graph needs {} on one",
         optimum.exact ? "no plan fits" : "the search, which was not complete, found no plan that fits",
         resources.memory_bytes, resources.workers, single_worker.memory_bytes);
  }
  Assignment& assignment = *optimum.assignment;
  close_up(assignment.placements, options.model);
  Plan plan{nodes_by_stage(graph, work, assignment), stage_costs(work, assignment), optimum.exact};
  plan.pipeline = predict(plan.stages);
  plan.lower_bound_ms = plan.exact ? plan.pipeline.bottleneck_ms : optimum.lower_bound_ms;
  plan.single_worker = single_worker;
  plan.data_parallel = predict_one_stage(graph, options.model, resources.workers);
  return plan;
}

}  // namespace weft::partition
