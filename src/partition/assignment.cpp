#include "partition/assignment.h"

#include "core/error.h"
#include "partition/analysis.h"

namespace weft::partition {

std::vector<StageCost> stage_costs(const Workload& work, const Assignment& assignment) {
  const CostModel& model = work.model;
  std::vector<StageCost> stages(assignment.placements.size());
  std::vector<Load> loads(stages.size());
  for (uint32_t index = 0; index < work.size(); ++index) {
    const Workload::Node& node = work.nodes[index];
    const uint32_t at = assignment.stage_of[index];
    loads[at] = model.add(loads[at], node.load);
    stages[at].forward_ms += node.forward_ms;
    stages[at].backward_ms += node.backward_ms;
    stages[at].parameter_bytes += node.load.fixed_bytes;
    stages[at].activation_bytes += node.activation_bytes;
    uint32_t last_reader = at;
    for (const uint32_t consumer : work.links.consumers[index])
      last_reader = std::max(last_reader, assignment.stage_of[consumer]);
    for (uint32_t crossed = at; crossed < last_reader; ++crossed) stages[crossed].output_bytes += node.activation_bytes;
  }
  uint32_t later_workers = 0;
  for (size_t at = stages.size(); at-- > 0;) {
    StageCost& stage = stages[at];
    const Placement& place = stage.placement = assignment.placements[at];
    const Load load = model.add(loads[at], model.empty_load(stage.output_bytes));
    const bool local = model.is_local(place.first_worker, place.end());
    if (at > 0) stage.input_bytes = stages[at - 1].output_bytes;
    if (at + 1 < stages.size()) {
      stage.transfer_ms =
          model.cut_ms(stage.output_bytes, model.is_local(place.first_worker, assignment.placements[at + 1].end()));
    }
    stage.sync_ms = model.sync_ms(load, place.replicas, local);
    stage.ms = model.stage_ms(load, place.replicas, local);
    stage.in_flight = model.in_flight(place.replicas, later_workers);
    stage.memory_bytes = model.memory_bytes(load, stage.input_bytes, stage.in_flight);
    later_workers += place.replicas;
  }
  return stages;
}

double bottleneck_ms(const std::vector<StageCost>& stages) {
  double slowest = 0;
  for (const StageCost& stage : stages) slowest = std::max({slowest, stage.ms, stage.transfer_ms});
  return slowest;
}

StageCost cost_between(const CostGraph& graph, const CostModel& model, const NodeList& from, const NodeList& to) {
  const Workload work(graph, model);
  const Adjacency links(graph);
  const std::vector<bool> in_first = reachable(links.producers, from);
  const std::vector<bool> in_second = reachable(links.producers, to);
  Assignment assignment{.placements = {{0}, {1}, {2}}};
  for (const Workload::Node& node : work.nodes) {
    if (in_first[node.original] && !in_second[node.original]) {
      fail(ErrorCode::kInvalidInput, "the first cut is not before the second, which lacks node \"{}\"",
           graph.nodes[node.original].id);
    }
    assignment.stage_of.push_back(!in_first[node.original] + !in_second[node.original]);
  }
  return stage_costs(work, assignment)[1];
}

}  // namespace weft::partition
